# The flame graph's script becomes a string of the program.
file(READ flame_graph.js FLAME_GRAPH_SCRIPT)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS flame_graph.js)
file(CONFIGURE OUTPUT flame_graph_script.inc CONTENT [[R"script(@FLAME_GRAPH_SCRIPT@)script"]] @ONLY)

find_library(ZSTD_LIBRARY libzstd.a REQUIRED)

skidless_library(
  USES common/counts common/perf common/run_shm common/samples frontend/launch frontend/report frontend/symbols
  LINKS ${ZSTD_LIBRARY})
target_include_directories(frontend_profile PRIVATE "${CMAKE_CURRENT_BINARY_DIR}")
