skidless_library(USES common/abi common/cpuid common/run_shm runtime/engine runtime/x86)
