include(../support/Suite.cmake)

skidless_test(cli_test
  NEEDS skidless
  LINKS counts nlohmann_json::nlohmann_json
  SOURCES
    bad_program_test.cpp command_line_test.cpp counts_test.cpp output_test.cpp signals_test.cpp
    terminal_test.cpp transparency_test.cpp)
