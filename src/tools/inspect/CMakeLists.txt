skidless_room(inspect
  USES guest replay tether trace x86
  SOURCES condition.cpp detour.cpp inspector.cpp mapped_files.cpp points.cpp registers.cpp search.cpp
    undo_log.cpp)
