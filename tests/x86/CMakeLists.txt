find_program(GNU_ASSEMBLER as REQUIRED)

add_executable(x86_tests
  assemble.cpp classify.cpp comparison.cpp engine.cpp generator.cpp program.cpp snapshot.cpp tracee.cpp
  generated_test.cpp)
target_compile_definitions(x86_tests PRIVATE ASSEMBLER_PATH="${GNU_ASSEMBLER}")
target_link_libraries(x86_tests PRIVATE x86 GTest::gtest_main rapidcheck)
gtest_discover_tests(x86_tests PROPERTIES TIMEOUT 300)
