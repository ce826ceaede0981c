skidless_library(USES runtime/guest)
