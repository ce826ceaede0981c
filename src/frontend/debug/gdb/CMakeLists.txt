foreach(name dap queries)
  file(READ scripts/${name}.py SCRIPT)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS scripts/${name}.py)
  file(CONFIGURE OUTPUT ${name}_script.inc CONTENT [[R"script(@SCRIPT@)script"]] @ONLY)
endforeach()

skidless_library(
  COLD
  USES common/replay_rpc common/trace frontend/debug/core
  LINKS nlohmann_json::nlohmann_json)
target_include_directories(frontend_debug_gdb PRIVATE "${CMAKE_CURRENT_BINARY_DIR}")
