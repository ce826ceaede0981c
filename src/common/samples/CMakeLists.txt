skidless_library(USES common/counts common/perf common/run_shm)
