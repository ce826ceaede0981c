skidless_test(trace_test
  LINKS common_trace
  SOURCES stream_test.cpp)
