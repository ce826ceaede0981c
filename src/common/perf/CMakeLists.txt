skidless_library(USES common/counts common/pmu)
