skidless_library(COLD USES common/abi common/trace frontend/symbols LINKS nlohmann_json::nlohmann_json)
