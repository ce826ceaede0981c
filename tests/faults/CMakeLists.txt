# Each MODE/NAME.c once failed under skidless, and is a test in check.py's convention. Those of run/ are also
# tried under hermetic and replay, but for the modes on a line such as `// not under: hermetic replay`.

set(skidless "'$<TARGET_FILE:skidless>'")
set(run_check run "${skidless} stat -o /dev/null --")
set(hermetic_check run "${skidless} stat --hermetic -o /dev/null --")
set(pmu_check run "${skidless} run --")
set(replay_check replay "${skidless} record -o {trace} --" "${skidless} replay {trace}")
set(portable_check replay "${skidless} record --cpu portable -o {trace} --" "${skidless} replay {trace}")

file(GLOB programs CONFIGURE_DEPENDS */*.c */*.cpp)
foreach(program IN LISTS programs)
  cmake_path(GET program STEM name)
  cmake_path(GET program PARENT_PATH directory)
  cmake_path(GET directory FILENAME modes)
  if(modes STREQUAL "run")
    list(APPEND modes hermetic replay)
    file(STRINGS "${program}" left_out REGEX "^// not under:")
    string(REPLACE " " ";" left_out "${left_out}")
    list(REMOVE_ITEM modes "" ${left_out})
  endif()
  foreach(mode IN LISTS modes)
    add_test(NAME Faults.${mode}.${name} COMMAND Python3::Interpreter "${PROJECT_SOURCE_DIR}/tests/guests/check.py"
      --dir "${directory}" --only ${name} ${${mode}_check})
    # check.py keeps its builds under TMPDIR, where another user's would be in the way.
    set_tests_properties(Faults.${mode}.${name} PROPERTIES
      ENVIRONMENT "TMPDIR=${CMAKE_CURRENT_BINARY_DIR}" SKIP_REGULAR_EXPRESSION "0 failed, 1 skipped")
  endforeach()
endforeach()
