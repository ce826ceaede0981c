cmake_minimum_required(VERSION 3.25)
project(skidless VERSION 0.1.0 LANGUAGES C CXX ASM)

if(NOT CMAKE_SYSTEM_NAME STREQUAL "Linux" OR NOT CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  message(FATAL_ERROR "skidless runs on Linux x86-64 only")
endif()
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -g1")
set(CMAKE_POSITION_INDEPENDENT_CODE OFF)

option(SKIDLESS_UNITY "Compile each library as one file, which is several times faster from scratch" ON)
option(SKIDLESS_SANITIZE "Build the front end with ASan and UBSan, and use the runtime of ../release" OFF)

find_program(CCACHE ccache)
if(CCACHE AND NOT DEFINED CMAKE_CXX_COMPILER_LAUNCHER)
  # Without these it cannot keep what uses a precompiled header.
  set(CMAKE_CXX_COMPILER_LAUNCHER env CCACHE_SLOPPINESS=pch_defines,time_macros "${CCACHE}")
endif()

find_package(fmt REQUIRED)
find_package(zydis REQUIRED)
find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)

include(cmake/Libraries.cmake)
include(cmake/Runtime.cmake)
add_subdirectory(src)
if(NOT SKIDLESS_SANITIZE)
  include(cmake/Package.cmake)
endif()

include(CTest)
if(BUILD_TESTING)
  add_subdirectory(tests)
endif()
