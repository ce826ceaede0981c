skidless_library(COLD USES common/counts frontend/symbols frontend/profile frontend/report)
