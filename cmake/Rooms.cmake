# Compiler settings for all of the project's own C++.
add_library(skidless_settings INTERFACE)
target_include_directories(skidless_settings INTERFACE "${PROJECT_SOURCE_DIR}/src")
target_compile_options(skidless_settings INTERFACE
  "$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Wshadow;-Wno-missing-field-initializers;-fPIE;-ffunction-sections>")
# Every shared library costs start-up time.
target_link_options(skidless_settings INTERFACE
  "$<IF:$<BOOL:$<TARGET_PROPERTY:IS_RUNTIME>>,-static-pie,-pie;-static-libstdc++;-static-libgcc>"
  LINKER:--gc-sections LINKER:--as-needed LINKER:--build-id LINKER:-z,now)

# Reading these takes two fifths of the time that a file of the runtime takes to compile.
file(CONFIGURE OUTPUT empty.cpp CONTENT "")
add_library(common_headers OBJECT "${PROJECT_BINARY_DIR}/empty.cpp")
target_link_libraries(common_headers PRIVATE skidless_settings)
target_precompile_headers(common_headers PRIVATE
  <algorithm> <array> <atomic> <chrono> <functional> <map> <memory> <mutex> <optional> <set> <span> <string>
  <unordered_map> <unordered_set> <variant> <vector> <fmt/format.h>)

# A room is the current folder of src/, built as a library. USES names the other rooms that it may
# include, besides base; .ci/check_rooms.py reads the same line. A COLD one has no loop that matters.
function(skidless_room name)
  cmake_parse_arguments(PARSE_ARGV 1 ROOM "COLD" "" "USES;SOURCES;LINKS")
  add_library(${name} STATIC ${ROOM_SOURCES})
  target_link_libraries(${name} PUBLIC skidless_settings ${ROOM_USES} ${ROOM_LINKS})
  # Most of a file's time goes to its headers. So the private names of a library's files must differ.
  set_target_properties(${name} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 16)
  if(ROOM_COLD)
    target_compile_options(${name} PRIVATE $<$<CONFIG:Release>:-O1>)
  endif()
  if(NOT name STREQUAL "base")
    target_link_libraries(${name} PUBLIC base)
  endif()
  if(name STREQUAL "guest" OR "guest" IN_LIST ROOM_USES)
    target_precompile_headers(${name} REUSE_FROM common_headers)
  endif()
endfunction()
