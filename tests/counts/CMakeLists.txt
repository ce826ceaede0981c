include(../support/Suite.cmake)

skidless_test(counts_test
  LINKS counts
  SOURCES event_list_test.cpp ledger_test.cpp slot_test.cpp)
