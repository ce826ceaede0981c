skidless_library(USES common/counts)
