skidless_test(report_test
  LINKS frontend_report
  SOURCES stat_report_test.cpp)
