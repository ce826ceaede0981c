skidless_library(USES common/perf common/pmu common/samples runtime/engine runtime/guest runtime/tools/regions runtime/x86)
