# Compiler settings for all of the project's own C++.
add_library(skidless_settings INTERFACE)
target_include_directories(skidless_settings INTERFACE "${PROJECT_SOURCE_DIR}/src")
target_compile_options(skidless_settings INTERFACE
  "$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Wshadow;-Wno-missing-field-initializers;-fPIE;-ffunction-sections>"
  # The runtime must not touch errno.
  -fno-math-errno)
# Every shared library costs start-up time.
target_link_options(skidless_settings INTERFACE
  "$<IF:$<BOOL:$<TARGET_PROPERTY:IS_RUNTIME>>,-static-pie,-pie;-static-libstdc++;-static-libgcc>"
  LINKER:--gc-sections LINKER:--as-needed LINKER:--build-id LINKER:-z,now)

if(SKIDLESS_SANITIZE)
  target_compile_options(skidless_settings INTERFACE -fsanitize=address,undefined -fno-sanitize-recover=all)
  target_compile_definitions(skidless_settings INTERFACE _GLIBCXX_ASSERTIONS)
  target_link_options(skidless_settings INTERFACE -fsanitize=address,undefined)
endif()

# What every library has precompiled.
file(CONFIGURE OUTPUT empty.cpp CONTENT "")
add_library(common_headers OBJECT "${PROJECT_BINARY_DIR}/empty.cpp")
target_link_libraries(common_headers PRIVATE skidless_settings)
target_precompile_headers(common_headers PRIVATE
  <algorithm> <array> <atomic> <charconv> <chrono> <filesystem> <fmt/core.h> <fstream> <functional> <map> <memory>
  <mutex> <optional> <set> <span> <string> <unordered_map> <variant> <vector>)

# Adds each directory below the current one that has a CMakeLists.txt, but for those that match `except`.
function(add_subdirectories except)
  file(GLOB_RECURSE lists CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" */CMakeLists.txt)
  list(TRANSFORM lists REPLACE "/?CMakeLists.txt$" "")
  list(FILTER lists EXCLUDE REGEX "^$|${except}")
  foreach(directory IN LISTS lists)
    add_subdirectory(${directory})
  endforeach()
endfunction()

# Builds the sources in and below the current directory as a library, which src/common/abi names common_abi.
#   USES    the other directories of src/ that it may include, besides base. .ci/check_includes.py reads this too.
#   LINKS   outside libraries
#   EXCEPT  sources that belong to an executable
#   COLD    it has no loop whose speed matters, so it is optimised less, and compiles sooner
function(skidless_library)
  cmake_parse_arguments(PARSE_ARGV 0 LIBRARY "COLD" "" "USES;LINKS;EXCEPT")
  file(RELATIVE_PATH name "${PROJECT_SOURCE_DIR}/src" "${CMAKE_CURRENT_SOURCE_DIR}")
  string(REPLACE "/" "_" name "${name}")
  list(TRANSFORM LIBRARY_USES REPLACE "/" "_")
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" *.cpp *.S)
  list(REMOVE_ITEM sources "" ${LIBRARY_EXCEPT})

  add_library(${name} STATIC ${sources})
  target_link_libraries(${name} PUBLIC skidless_settings ${LIBRARY_USES} ${LIBRARY_LINKS})
  if(NOT name STREQUAL "base")
    target_link_libraries(${name} PUBLIC base)
  endif()
  # Most of a file's time goes to its headers. In one file, the private names of a library's sources must differ.
  set_target_properties(${name} PROPERTIES UNITY_BUILD ${SKIDLESS_UNITY} UNITY_BUILD_BATCH_SIZE 0)
  target_precompile_headers(${name} REUSE_FROM common_headers)
  if(LIBRARY_COLD)
    target_compile_options(${name} PRIVATE $<$<CONFIG:Release>:-O1>)
  endif()
endfunction()
