skidless_room(sched
  USES guest
  SOURCES host_task.cpp host_thread.S parallel_driver.cpp stop_guard.cpp turn_lock.cpp)
