skidless_room(cli COLD
  USES abi compare counts debugger doctor hotspots listing perf pmu report samples saved symbols trace x86
  LINKS CLI11::CLI11 nlohmann_json::nlohmann_json
  SOURCES
    census.cpp code_cache_option.cpp command_line.cpp descriptors.cpp doctor.cpp init.cpp launch.cpp list.cpp
    output.cpp path_search.cpp pmu_options.cpp run.cpp signals.cpp stand_in_folder.cpp
    cache.cpp cache_place.cpp
    compare.cpp hermetic_options.cpp rehearsal.cpp
    profile.cpp profile_options.cpp profile_outputs.cpp profile_session.cpp
    stat.cpp subcommand.cpp supervisor.cpp task_status.cpp witness.cpp
    debug.cpp debugging.cpp listener.cpp serve.cpp
    attempt.cpp search.cpp hunt.cpp hunt_options.cpp
    record.cpp recording.cpp replay.cpp replaying.cpp runtime_program.cpp service.cpp trace.cpp)
target_compile_definitions(cli PRIVATE SKIDLESS_VERSION="${PROJECT_VERSION}")

add_executable(skidless main.cpp)
target_link_libraries(skidless PRIVATE cli)
set_target_properties(skidless PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
install(TARGETS skidless DESTINATION bin)
add_dependencies(skidless skidless-runtime)
