skidless_library(
  USES
    runtime/engine runtime/guest runtime/tools/hermetic runtime/tools/inspect runtime/tools/profile runtime/tools/record
    runtime/tools/regions runtime/tools/replay runtime/tools/serve
  EXCEPT allocation.cpp rebase.cpp)
# It runs before libc has set up thread-local memory and chosen its string functions.
set_source_files_properties(startup.cpp PROPERTIES
  COMPILE_OPTIONS "-fno-stack-protector;-fno-builtin" SKIP_PRECOMPILE_HEADERS ON)

add_executable(rebase-runtime rebase.cpp)
target_link_libraries(rebase-runtime PRIVATE base)

skidless_runtime(skidless-runtime "${PROJECT_BINARY_DIR}")
install(TARGETS skidless-runtime DESTINATION libexec/skidless)
