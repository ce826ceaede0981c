skidless_room(serve
  USES abi counts guest perf pmu sched x86
  SOURCES
    appearance.cpp build_id.cpp context.cpp control.cpp descriptors.cpp dispatch.cpp doorbell.cpp
    events.cpp kernel_members.cpp mapping.cpp notices.cpp open.cpp output.cpp pacing.cpp
    pebs_buffer.cpp polling.cpp reading.cpp sampler.cpp server.cpp shared_memory.cpp side_band.cpp
    tables.cpp tasks.cpp undo_log.cpp visit.cpp waiting.cpp)
