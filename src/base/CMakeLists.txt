find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)

skidless_library()
set_source_files_properties(hash_avx2.cpp PROPERTIES COMPILE_OPTIONS -mavx2 SKIP_PRECOMPILE_HEADERS ON)
target_include_directories(base SYSTEM PUBLIC $<TARGET_PROPERTY:fmt::fmt,INTERFACE_INCLUDE_DIRECTORIES>)
