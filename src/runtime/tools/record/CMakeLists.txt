skidless_library(USES common/abi common/trace runtime/engine runtime/guest runtime/sync)
# The runtime must not touch errno.
target_compile_options(runtime_tools_record PRIVATE -fno-math-errno)
