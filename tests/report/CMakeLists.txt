include(../support/Suite.cmake)

skidless_test(report_test
  LINKS report
  SOURCES stat_report_test.cpp)
