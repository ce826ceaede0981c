skidless_library(USES common/run_shm common/perf common/pmu common/samples runtime/engine runtime/guest runtime/tools/regions runtime/x86)
