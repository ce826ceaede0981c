skidless_library(USES common/counts common/cpuid LINKS zydis_copy)
