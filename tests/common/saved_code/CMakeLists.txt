skidless_test(cache_test
  NEEDS skidless
  LINKS nlohmann_json::nlohmann_json
  SOURCES changing_code_test.cpp directory_test.cpp)
