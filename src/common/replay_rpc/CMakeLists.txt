skidless_library(USES common/trace)
