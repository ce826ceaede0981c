include(../support/Suite.cmake)

skidless_test(trace_test
  LINKS trace
  SOURCES stream_test.cpp)
