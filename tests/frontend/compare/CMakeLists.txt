skidless_test(compare_test
  NEEDS skidless
  LINKS nlohmann_json::nlohmann_json
  SOURCES causes_test.cpp compare_test.cpp gate_test.cpp regions_test.cpp)
