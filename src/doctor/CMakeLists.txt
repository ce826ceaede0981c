skidless_room(doctor COLD
  LINKS nlohmann_json::nlohmann_json
  SOURCES
    access.cpp conditional_branches.cpp diagnosis.cpp formats.cpp freeze_undercount.cpp overflow_cost.cpp
    pebs_storm.cpp perf_event.cpp pinned_group.cpp repeatability.cpp rr_fitness.cpp skid.cpp)
