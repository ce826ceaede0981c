skidless_library(USES common/counts common/saved_code)
