skidless_library(COLD USES frontend/report LINKS nlohmann_json::nlohmann_json)
