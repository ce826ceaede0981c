skidless_room(saved
  SOURCES build_id.cpp folder.cpp)
