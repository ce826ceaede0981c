if(SKIDLESS_SANITIZE)
  add_subdirectory(fuzz)
  return()
endif()

find_package(GTest REQUIRED)
find_package(Python3 REQUIRED COMPONENTS Interpreter)
find_package(rapidcheck REQUIRED)
include(GoogleTest)
include(support/Suite.cmake)

# The others use its targets as they are defined.
add_subdirectory(support)
add_subdirectories("^support$")
