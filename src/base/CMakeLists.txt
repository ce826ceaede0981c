skidless_room(base
  SOURCES fatal.cpp fmt.cpp heap.cpp mapping.cpp result.cpp)
target_include_directories(base SYSTEM PUBLIC $<TARGET_PROPERTY:fmt::fmt,INTERFACE_INCLUDE_DIRECTORIES>)
