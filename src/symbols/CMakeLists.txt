find_library(DW_LIBRARY dw REQUIRED)
find_library(ELF_LIBRARY elf REQUIRED)

skidless_room(symbols
  LINKS ${DW_LIBRARY} ${ELF_LIBRARY}
  SOURCES binary.cpp demangle.cpp function_table.cpp perf_map.cpp source_index.cpp unwind_table.cpp)
