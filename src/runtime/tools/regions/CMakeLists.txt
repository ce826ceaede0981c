skidless_library(USES common/run_shm runtime/engine runtime/guest)
