skidless_room(serve
  USES abi counts guest perf pmu sched x86
  SOURCES
    appearance.cpp context.cpp control.cpp descriptors.cpp dispatch.cpp doorbell.cpp events.cpp
    kernel_members.cpp mapping.cpp notices.cpp open.cpp output.cpp pacing.cpp polling.cpp reading.cpp
    sampler.cpp server.cpp shared_memory.cpp side_band.cpp tables.cpp tasks.cpp visit.cpp)
