# CMake takes the word "debug" in a list of libraries for a keyword.
skidless_room(debugger COLD
  USES tether trace
  SOURCES
    checkpoints.cpp libraries.cpp replica.cpp reverse_scan.cpp survey.cpp target.cpp timeline.cpp
    protocol/connection.cpp protocol/files.cpp protocol/framing.cpp protocol/monitor.cpp protocol/moves.cpp
    protocol/points.cpp protocol/queries.cpp protocol/register_file.cpp protocol/session.cpp
    protocol/signal_numbers.cpp protocol/text.cpp)
