skidless_room(perf
  USES counts pmu
  SOURCES
    attributes.cpp cpu_model.cpp data_file.cpp event_codes.cpp raw_codes.cpp records.cpp
    ring_buffer.cpp system_files.cpp)
