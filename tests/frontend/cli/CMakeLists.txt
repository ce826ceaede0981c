skidless_test(cli_test
  NEEDS skidless
  LINKS common_counts common_run_shm nlohmann_json::nlohmann_json
  SOURCES
    bad_program_test.cpp command_line_test.cpp container_test.cpp counts_test.cpp models_test.cpp output_test.cpp
    signals_test.cpp terminal_test.cpp transparency_test.cpp)
