# The flame graph's script becomes a string of the program.
file(READ flame_graph.js FLAME_GRAPH_SCRIPT)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS flame_graph.js)
file(CONFIGURE OUTPUT flame_graph_script.inc CONTENT [[R"script(@FLAME_GRAPH_SCRIPT@)script"]] @ONLY)

skidless_room(hotspots
  USES counts perf report samples symbols
  SOURCES
    by_function.cpp call_tree.cpp callgrind.cpp collector.cpp flame_graph.cpp folded.cpp function_tree.cpp
    modules.cpp naming.cpp perf_export.cpp table.cpp unwind.cpp)
target_include_directories(hotspots PRIVATE "${CMAKE_CURRENT_BINARY_DIR}")
