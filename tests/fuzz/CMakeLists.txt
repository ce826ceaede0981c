# One for each parser that reads what others have written. `./dev fuzz` runs them under the sanitizers.
add_library(fuzz_driver OBJECT driver.cpp)
target_link_libraries(fuzz_driver PUBLIC base)
add_custom_target(fuzzers)

function(skidless_fuzzer name)
  add_executable(${name}_fuzzer ${name}_fuzzer.cpp)
  target_link_libraries(${name}_fuzzer PRIVATE fuzz_driver ${ARGN})
  target_compile_options(${name}_fuzzer PRIVATE -O0)
  add_dependencies(fuzzers ${name}_fuzzer)
  add_test(NAME Fuzz.${name} COMMAND ${name}_fuzzer)
endfunction()

skidless_fuzzer(elf)
# The runtime's libraries are never built with sanitizers.
target_sources(elf_fuzzer PRIVATE "${PROJECT_SOURCE_DIR}/src/runtime/guest/image/elf_file.cpp")
skidless_fuzzer(event_list common_counts)
skidless_fuzzer(gdb_packet frontend_debug_gdb)
skidless_fuzzer(trace common_trace)
target_compile_definitions(trace_fuzzer PRIVATE
  SKIDLESS_STORED_TRACE="${PROJECT_SOURCE_DIR}/tests/runtime/tools/record/stored/format-1")
