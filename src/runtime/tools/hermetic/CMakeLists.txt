skidless_library(USES common/abi common/run_shm runtime/engine runtime/guest runtime/sync)
