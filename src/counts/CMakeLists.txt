skidless_room(counts
  SOURCES event.cpp event_list.cpp ledger.cpp region_table.cpp slot.cpp)
