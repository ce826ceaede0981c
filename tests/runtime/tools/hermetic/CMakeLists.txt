# A runtime that finds another CPU under it. It lies where a copy of the front end looks for its runtime.
set(other_host "${CMAKE_CURRENT_BINARY_DIR}/other_host")
skidless_runtime(runtime_on_other_host "${other_host}" other_host.cpp)
target_link_options(runtime_on_other_host PRIVATE LINKER:--wrap=_ZN8skidless3x8611guest_cpuidEjj)

skidless_test(hermetic_test
  NEEDS skidless runtime_on_other_host
  LINKS nlohmann_json::nlohmann_json runtime_engine
  SOURCES behaviour_test.cpp overlay_test.cpp portable_cpu_test.cpp refusals_test.cpp repeat_test.cpp)
target_compile_definitions(hermetic_test PRIVATE SKIDLESS_OTHER_HOST="${other_host}")

add_test(NAME Guests.RepeatWhenHermetic COMMAND Python3::Interpreter "${PROJECT_SOURCE_DIR}/tests/guests/check.py"
  run "'$<TARGET_FILE:skidless>' stat --hermetic --verify -o /dev/null --")
set_tests_properties(Guests.RepeatWhenHermetic PROPERTIES ENVIRONMENT "TMPDIR=${CMAKE_CURRENT_BINARY_DIR}")
