# Compiler settings for all of the project's own C++.
add_library(skidless_settings INTERFACE)
target_include_directories(skidless_settings INTERFACE "${PROJECT_SOURCE_DIR}/src")
target_compile_options(skidless_settings INTERFACE
  "$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Wshadow;-Wno-missing-field-initializers;-fPIE;-ffunction-sections>")
# Every shared library costs start-up time, and the runtime starts once per execve.
target_link_options(skidless_settings INTERFACE
  -pie -static-libstdc++ -static-libgcc LINKER:--gc-sections LINKER:--as-needed LINKER:--build-id LINKER:-z,now)

# A room is the current folder of src/, built as a library. USES names the other rooms that it may
# include, besides base; .ci/check_rooms.py reads the same line.
function(skidless_room name)
  cmake_parse_arguments(PARSE_ARGV 1 ROOM "" "" "USES;SOURCES;LINKS")
  add_library(${name} STATIC ${ROOM_SOURCES})
  target_link_libraries(${name} PUBLIC skidless_settings ${ROOM_USES} ${ROOM_LINKS})
  if(NOT name STREQUAL "base")
    target_link_libraries(${name} PUBLIC base)
  endif()
endfunction()
