find_program(GNU_ASSEMBLER as REQUIRED)

add_executable(libc_workout libc_workout.c)
# Otherwise the compiler does much of the work itself.
target_compile_options(libc_workout PRIVATE -Wall -Wextra -fno-builtin -fPIE)
target_link_options(libc_workout PRIVATE -pie)
target_link_libraries(libc_workout PRIVATE m)

add_executable(engine_test
  assemble.cpp classify.cpp comparison.cpp engine.cpp generator.cpp instruments.cpp mirror.cpp program.cpp
  reference_models.cpp snapshot.cpp tracee.cpp
  code_cache_test.cpp encoding_test.cpp fault_test.cpp generated_test.cpp hot_trace_test.cpp
  interrupt_test.cpp listing_test.cpp lockstep_test.cpp translation_test.cpp trap_flag_test.cpp)
set_target_properties(engine_test PROPERTIES UNITY_BUILD ${SKIDLESS_UNITY} UNITY_BUILD_BATCH_SIZE 10)
target_compile_options(engine_test PRIVATE -O1)
add_dependencies(engine_test libc_workout)
target_compile_definitions(engine_test PRIVATE
  ASSEMBLER_PATH="${GNU_ASSEMBLER}" LIBC_WORKOUT_PATH="$<TARGET_FILE:libc_workout>")
target_link_libraries(engine_test PRIVATE runtime_engine test_support GTest::gtest_main rapidcheck)
gtest_discover_tests(engine_test NO_PRETTY_VALUES PROPERTIES TIMEOUT 300)
