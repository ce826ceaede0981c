skidless_library(USES common/trace runtime/engine runtime/guest)
