skidless_room(replay
  USES abi counts guest sched trace x86
  SOURCES cast.cpp conductor.cpp divergence.cpp memory.cpp player.cpp whole_run.cpp)
