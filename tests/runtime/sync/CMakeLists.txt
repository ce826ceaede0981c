skidless_test(sched_test
  LINKS runtime_sync
  SOURCES robust_lock_test.cpp)
