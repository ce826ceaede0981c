skidless_test(guest_test
  NEEDS skidless
  LINKS nlohmann_json::nlohmann_json runtime_engine
  SOURCES any_host_test.cpp as_native_test.cpp core_dump_test.cpp limits_test.cpp ptrace/ptrace_test.cpp
    real_programs_test.cpp)

skidless_test(guest_unit_test
  LINKS runtime_guest rapidcheck
  SOURCES range_map_test.cpp)

set(check Python3::Interpreter "${PROJECT_SOURCE_DIR}/tests/guests/check.py")
add_test(NAME Guests.Run COMMAND ${check} run "'$<TARGET_FILE:skidless>' stat -o /dev/null --")
add_test(NAME Guests.RunWithAllEventsInTheSmallestCache COMMAND ${check} run
  "'$<TARGET_FILE:skidless>' stat --code-cache 128K -e taken-branches,loads,stores,cycles -o /dev/null --")
add_test(NAME Guests.Counts COMMAND ${check} counts "'$<TARGET_FILE:skidless>'")
# check.py keeps its builds under TMPDIR, where another user's would be in the way.
set_tests_properties(Guests.Run Guests.RunWithAllEventsInTheSmallestCache Guests.Counts
  PROPERTIES ENVIRONMENT "TMPDIR=${CMAKE_CURRENT_BINARY_DIR}")
