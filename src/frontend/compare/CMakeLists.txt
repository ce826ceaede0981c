skidless_library(COLD USES frontend/profile frontend/report LINKS nlohmann_json::nlohmann_json)
