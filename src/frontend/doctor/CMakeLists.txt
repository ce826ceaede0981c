skidless_library(COLD LINKS nlohmann_json::nlohmann_json)
