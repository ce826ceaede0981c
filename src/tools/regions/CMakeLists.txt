skidless_room(regions
  USES counts guest x86
  SOURCES region_counter.cpp)
