if(SKIDLESS_SANITIZE)
  # A sanitizer's own runtime cannot share a process with the guest.
  add_subdirectories("^runtime/")
  add_custom_target(skidless-runtime
    COMMAND "${CMAKE_COMMAND}" -E create_symlink ../release/libexec "${PROJECT_BINARY_DIR}/libexec")
else()
  add_subdirectories("^$")
endif()
