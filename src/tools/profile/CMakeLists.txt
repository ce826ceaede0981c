skidless_room(profile
  USES counts guest perf pmu samples x86
  SOURCES call_stack.cpp code_map.cpp profiler.cpp sampler.cpp)
