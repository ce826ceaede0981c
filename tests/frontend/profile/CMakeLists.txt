skidless_test(profile_test
  NEEDS skidless
  LINKS nlohmann_json::nlohmann_json
  SOURCES
    calls_test.cpp
    exact_test.cpp files_test.cpp flame_graph_test.cpp names_test.cpp profile_test.cpp readers_test.cpp
    report_test.cpp sampling_test.cpp single_step.cpp stacks_test.cpp time_test.cpp trace_test.cpp)

skidless_test(profile_unit_test
  LINKS common_samples
  SOURCES queues_test.cpp)

set(check Python3::Interpreter "${PROJECT_SOURCE_DIR}/tests/guests/check.py")
set(profile "'$<TARGET_FILE:skidless>' profile -o /dev/null")
add_test(NAME Guests.RunWithTheCallStack COMMAND ${check} run "${profile} -c 997 --")
add_test(NAME Guests.RunWithExactCounts COMMAND ${check} run
  "'${CMAKE_CURRENT_SOURCE_DIR}/adds_up.sh' '$<TARGET_FILE:skidless>'")
set_tests_properties(Guests.RunWithTheCallStack Guests.RunWithExactCounts
  PROPERTIES ENVIRONMENT "TMPDIR=${CMAKE_CURRENT_BINARY_DIR}")
