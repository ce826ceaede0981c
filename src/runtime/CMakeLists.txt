skidless_room(runtime
  USES counts guest hermetic inspect profile record regions replay sched serve x86
  SOURCES entry.S main.cpp startup.cpp)
# It runs before libc has set up thread-local memory and chosen its string functions.
set_source_files_properties(startup.cpp PROPERTIES
  COMPILE_OPTIONS "-fno-stack-protector;-fno-builtin" SKIP_PRECOMPILE_HEADERS ON)

add_executable(rebase-runtime rebase.cpp)
target_link_libraries(rebase-runtime PRIVATE base)

skidless_runtime(skidless-runtime "${PROJECT_BINARY_DIR}")
install(TARGETS skidless-runtime DESTINATION libexec/skidless)
