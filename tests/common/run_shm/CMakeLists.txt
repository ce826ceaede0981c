skidless_test(run_shm_test
  LINKS common_run_shm
  SOURCES run_shm_test.cpp)
