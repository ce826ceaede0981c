skidless_test(perf_test
  LINKS common_perf rapidcheck
  SOURCES attributes_test.cpp event_codes_test.cpp records_test.cpp ring_buffer_test.cpp system_files_test.cpp)
