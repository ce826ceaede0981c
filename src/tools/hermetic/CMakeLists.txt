skidless_room(hermetic
  USES abi counts guest sched x86
  SOURCES
    baton.cpp caller.cpp endings.cpp file_table.cpp hermit.cpp host_facts.cpp journal.cpp lifetime.cpp
    robust_futexes.cpp scheduler.cpp signals.cpp world.cpp
    calls/clocks.cpp calls/descriptors.cpp calls/dispatch.cpp calls/files.cpp calls/futexes.cpp calls/host.cpp
    calls/ipc.cpp calls/listings.cpp calls/messages.cpp calls/processes.cpp calls/processors.cpp calls/ptrace.cpp
    calls/readiness.cpp calls/refusals.cpp calls/timer_descriptors.cpp calls/timers.cpp calls/transfers.cpp
    files/machine_files.cpp files/task_files.cpp)
