# Static, since the runtime starts once per execve and brings its own memory for zstd.
find_library(ZSTD_LIBRARY libzstd.a REQUIRED)

skidless_library(USES common/abi LINKS "${ZSTD_LIBRARY}" nlohmann_json::nlohmann_json)
# The JSON library is slow to optimise.
set_source_files_properties(manifest.cpp PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O1>)
