skidless_room(samples
  USES counts perf
  SOURCES lane_reader.cpp lane_writer.cpp messages.cpp)
