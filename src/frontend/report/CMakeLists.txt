skidless_library(COLD USES common/counts common/run_shm LINKS nlohmann_json::nlohmann_json)
