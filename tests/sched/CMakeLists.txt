include(../support/Suite.cmake)

skidless_test(sched_test
  LINKS sched
  SOURCES turn_lock_test.cpp)
