skidless_library(COLD USES frontend/profile frontend/report)
