skidless_library(USES common/abi common/counts common/cpuid common/run_shm common/saved_code runtime/models runtime/x86)
