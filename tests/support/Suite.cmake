# A GoogleTest program whose cases CTest runs one by one. NEEDS names targets that the tests start.
function(skidless_test name)
  cmake_parse_arguments(PARSE_ARGV 1 TEST "" "" "SOURCES;LINKS;NEEDS")
  add_executable(${name} ${TEST_SOURCES})
  target_link_libraries(${name} PRIVATE test_support GTest::gmock_main ${TEST_LINKS})
  # Optimising GoogleTest's templates takes far longer than running them.
  target_compile_options(${name} PRIVATE -O0)
  target_precompile_headers(${name} REUSE_FROM test_headers)
  set_target_properties(${name} PROPERTIES UNITY_BUILD ${SKIDLESS_UNITY} UNITY_BUILD_BATCH_SIZE 16)
  if(TEST_NEEDS)
    add_dependencies(${name} ${TEST_NEEDS})
  endif()
  gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES)
endfunction()
