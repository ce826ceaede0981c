# Static, since the runtime starts once per execve and brings its own memory for zstd.
find_library(ZSTD_LIBRARY libzstd.a REQUIRED)

skidless_room(trace
  USES abi
  LINKS "${ZSTD_LIBRARY}" nlohmann_json::nlohmann_json
  SOURCES
    codec.cpp event_text.cpp file_store.cpp folder.cpp hash.cpp layout.cpp manifest.cpp position.cpp
    stream_reader.cpp stream_writer.cpp)
set_source_files_properties(manifest.cpp PROPERTIES COMPILE_OPTIONS -O1)
