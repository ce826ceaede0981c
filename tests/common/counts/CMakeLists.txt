skidless_test(counts_test
  LINKS common_counts
  SOURCES event_list_test.cpp slot_test.cpp)
