# The runtime is a static executable at a fixed address. So an exec needs no file that the guest may have put
# out of reach (with Landlock or chroot), and the kernel places no library where the guest wants to map.

# Debian has Zydis only as a shared library.
get_target_property(zydis_library Zydis::Zydis LOCATION)
add_custom_command(OUTPUT zydis_copy.s
  COMMAND "${CMAKE_COMMAND}" -D "READELF=${CMAKE_READELF}" -D "LIBRARY=${zydis_library}" -D OUTPUT=zydis_copy.s
    -P "${CMAKE_CURRENT_LIST_DIR}/LinkableCopy.cmake"
  DEPENDS "${zydis_library}" "${CMAKE_CURRENT_LIST_DIR}/LinkableCopy.cmake"
  VERBATIM)
add_library(zydis_copy STATIC zydis_copy.s)
target_include_directories(zydis_copy SYSTEM INTERFACE $<TARGET_PROPERTY:Zydis::Zydis,INTERFACE_INCLUDE_DIRECTORIES>)
target_link_options(zydis_copy INTERFACE LINKER:--no-warn-rwx-segments)

# Makes PREFIX/libexec/skidless/skidless-runtime. Further arguments are more sources.
function(skidless_runtime name prefix)
  # The allocator is an object of the executable, so that it replaces libstdc++'s.
  add_executable(${name} "${PROJECT_SOURCE_DIR}/src/runtime/main/allocation.cpp" ${ARGN})
  target_link_libraries(${name} PRIVATE runtime_main)
  target_link_options(${name} PRIVATE LINKER:--entry=skidless_entry)
  set_target_properties(${name} PROPERTIES
    OUTPUT_NAME skidless-runtime RUNTIME_OUTPUT_DIRECTORY "${prefix}/libexec/skidless" IS_RUNTIME ON)
  add_custom_command(TARGET ${name} POST_BUILD COMMAND rebase-runtime $<TARGET_FILE:${name}> VERBATIM)
endfunction()
