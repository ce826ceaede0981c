skidless_room(listing COLD
  USES abi trace
  LINKS nlohmann_json::nlohmann_json
  SOURCES entries.cpp formats.cpp survey.cpp)
