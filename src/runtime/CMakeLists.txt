skidless_room(runtime
  USES counts guest hermetic inspect profile record regions replay sched serve x86
  SOURCES main.cpp)

# As an object of the executable, so that it replaces libstdc++'s.
add_executable(skidless-runtime allocation.cpp)
target_link_libraries(skidless-runtime PRIVATE runtime)
set_target_properties(skidless-runtime PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/libexec/skidless")
install(TARGETS skidless-runtime DESTINATION libexec/skidless)
