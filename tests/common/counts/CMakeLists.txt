skidless_test(counts_test
  LINKS common_counts common_run_shm
  SOURCES event_list_test.cpp run_shm_test.cpp slot_test.cpp)
