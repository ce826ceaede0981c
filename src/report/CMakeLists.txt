skidless_room(report COLD
  USES counts
  LINKS nlohmann_json::nlohmann_json
  SOURCES caveats.cpp stat_csv.cpp stat_json.cpp stat_report.cpp stat_table.cpp)
