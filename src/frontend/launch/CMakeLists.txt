skidless_library(
  COLD
  USES
    common/abi common/counts common/cpuid common/perf common/pmu common/run_shm common/saved_code common/trace
    frontend/report)
target_compile_definitions(frontend_launch PRIVATE SKIDLESS_VERSION="${PROJECT_VERSION}")
