skidless_room(sched
  USES guest
  SOURCES host_thread.S parallel_driver.cpp)
