add_library(test_support STATIC files.cpp process.cpp)
target_include_directories(test_support PUBLIC "${PROJECT_SOURCE_DIR}/tests")
target_link_libraries(test_support PUBLIC base GTest::gmock)
target_compile_definitions(test_support PRIVATE
  SKIDLESS_BUILD_DIR="${PROJECT_BINARY_DIR}" SKIDLESS_SOURCE_DIR="${PROJECT_SOURCE_DIR}")

# What skidless_test's programs have precompiled.
file(CONFIGURE OUTPUT empty.cpp CONTENT "")
add_library(test_headers OBJECT "${CMAKE_CURRENT_BINARY_DIR}/empty.cpp")
target_link_libraries(test_headers PRIVATE test_support GTest::gmock_main)
target_compile_options(test_headers PRIVATE -O0)
target_precompile_headers(test_headers PRIVATE
  <chrono> <filesystem> <fmt/format.h> <gmock/gmock.h> <gtest/gtest.h> <nlohmann/json.hpp>)
