skidless_library(COLD USES common/abi common/trace LINKS nlohmann_json::nlohmann_json)
