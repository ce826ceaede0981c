skidless_test(hunt_test
  NEEDS skidless
  LINKS nlohmann_json::nlohmann_json
  SOURCES hunt_test.cpp)
