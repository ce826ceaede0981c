find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)

skidless_room(base
  SOURCES fatal.cpp fmt.cpp hash.cpp heap.cpp mapping.cpp result.cpp)
target_include_directories(base SYSTEM PUBLIC $<TARGET_PROPERTY:fmt::fmt,INTERFACE_INCLUDE_DIRECTORIES>)
