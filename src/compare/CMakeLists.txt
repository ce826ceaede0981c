skidless_room(compare COLD
  USES report
  LINKS nlohmann_json::nlohmann_json
  SOURCES comparison.cpp json.cpp saved_report.cpp tables.cpp text_file.cpp threshold.cpp)
