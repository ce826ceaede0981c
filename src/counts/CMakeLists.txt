skidless_room(counts
  USES saved
  SOURCES event.cpp event_list.cpp ledger.cpp region_table.cpp slot.cpp)
