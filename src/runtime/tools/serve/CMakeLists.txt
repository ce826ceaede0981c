skidless_library(
  USES
    common/abi common/cpuid common/perf common/pmu common/run_shm runtime/engine runtime/guest runtime/sync
    runtime/x86)
