skidless_test(valgrind_test
  NEEDS skidless
  SOURCES valgrind_test.cpp)
