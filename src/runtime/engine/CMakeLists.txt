skidless_library(USES common/counts common/cpuid common/run_shm common/saved_code runtime/x86)
