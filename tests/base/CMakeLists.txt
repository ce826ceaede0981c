skidless_test(base_test
  SOURCES mutex_test.cpp number_test.cpp ownership_test.cpp result_test.cpp units_test.cpp)
