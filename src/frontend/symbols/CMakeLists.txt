find_library(DW_LIBRARY dw REQUIRED)
find_library(ELF_LIBRARY elf REQUIRED)

skidless_library(LINKS ${DW_LIBRARY} ${ELF_LIBRARY})
