skidless_test(record_test
  NEEDS skidless
  LINKS nlohmann_json::nlohmann_json common_trace
  SOURCES commands_test.cpp damage_test.cpp faithful_test.cpp real_programs_test.cpp servers_test.cpp
    snapshots_test.cpp survival_test.cpp travel_test.cpp)

set(check Python3::Interpreter "${PROJECT_SOURCE_DIR}/tests/guests/check.py" replay)
set(replay "'$<TARGET_FILE:skidless>' replay {trace}")
add_test(NAME Guests.Replay COMMAND ${check} "'$<TARGET_FILE:skidless>' record -o {trace} --" "${replay}")
add_test(NAME Guests.ReplayPortableWithChaos COMMAND ${check}
  "'$<TARGET_FILE:skidless>' record --cpu portable --chaos 5 -o {trace} --" "${replay} --code-cache 128K")
# check.py keeps its builds under TMPDIR, where another user's would be in the way.
set_tests_properties(Guests.Replay Guests.ReplayPortableWithChaos
  PROPERTIES ENVIRONMENT "TMPDIR=${CMAKE_CURRENT_BINARY_DIR}")
