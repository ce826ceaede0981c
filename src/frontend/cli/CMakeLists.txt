skidless_library(
  COLD
  USES
    common/counts common/cpuid common/perf common/pmu common/run_shm common/saved_code frontend/compare
    frontend/debug/core frontend/debug/gdb frontend/doctor frontend/hunt frontend/launch frontend/listing frontend/profile
    frontend/report frontend/valgrind
  LINKS CLI11::CLI11 nlohmann_json::nlohmann_json
  EXCEPT main.cpp)
target_compile_definitions(frontend_cli PRIVATE SKIDLESS_VERSION="${PROJECT_VERSION}")

add_executable(skidless main.cpp)
target_link_libraries(skidless PRIVATE frontend_cli)
set_target_properties(skidless PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
install(TARGETS skidless DESTINATION bin)
file(MAKE_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
file(CREATE_LINK skidless "${PROJECT_BINARY_DIR}/bin/skidless-valgrind" SYMBOLIC)
install(FILES "${PROJECT_BINARY_DIR}/bin/skidless-valgrind" DESTINATION bin)
add_dependencies(skidless skidless-runtime)
