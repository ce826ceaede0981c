skidless_room(tether
  USES trace
  SOURCES channel.cpp)
