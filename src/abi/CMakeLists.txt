skidless_room(abi
  SOURCES syscalls.cpp)
