add_library(test_support STATIC files.cpp process.cpp)
target_include_directories(test_support PUBLIC "${PROJECT_SOURCE_DIR}/tests")
target_link_libraries(test_support PUBLIC base GTest::gmock)
target_compile_definitions(test_support PRIVATE
  SKIDLESS_BUILD_DIR="${PROJECT_BINARY_DIR}" SKIDLESS_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
