skidless_room(record
  USES abi counts guest sched trace x86
  SOURCES
    access_sites.cpp calls.cpp chaos.cpp descriptors.cpp journal.cpp last_words.cpp mappings.cpp objects.cpp
    outside_writers.cpp printing.cpp recorder.cpp run_state.cpp sigkill.cpp sparse_files.cpp
    task_states.cpp turns.cpp views.cpp wakefulness.cpp)
# Otherwise one square root makes every exec load libm.
set_source_files_properties(access_sites.cpp PROPERTIES COMPILE_OPTIONS -fno-math-errno SKIP_PRECOMPILE_HEADERS ON)
