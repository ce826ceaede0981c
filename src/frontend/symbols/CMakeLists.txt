find_library(DW_LIBRARY dw REQUIRED)
find_library(ELF_LIBRARY elf REQUIRED)
find_library(IBERTY_LIBRARY iberty REQUIRED)
find_library(ZSTD_LIBRARY libzstd.a REQUIRED)

skidless_library(LINKS ${DW_LIBRARY} ${ELF_LIBRARY} ${IBERTY_LIBRARY} ${ZSTD_LIBRARY})
