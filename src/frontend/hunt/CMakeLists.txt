skidless_library(COLD USES common/trace frontend/launch)
