skidless_library(COLD USES common/counts frontend/cli EXCEPT main.cpp)

add_executable(write-manual main.cpp)
target_link_libraries(write-manual PRIVATE frontend_manual)
target_compile_definitions(write-manual PRIVATE SKIDLESS_VERSION="${PROJECT_VERSION}")

# Fills in a template of this directory. The build tree has the layout of an installed one.
function(manual_file kind template directory name)
  set(output "${PROJECT_BINARY_DIR}/${directory}/${name}")
  add_custom_command(OUTPUT "${output}"
    COMMAND write-manual ${kind} "${CMAKE_CURRENT_SOURCE_DIR}/${template}" "${output}"
    DEPENDS write-manual ${template}
    VERBATIM)
  add_custom_target(manual-${kind} DEPENDS "${output}")
  add_dependencies(skidless manual-${kind})
  install(FILES "${output}" DESTINATION ${directory})
endfunction()

manual_file(man skidless.1.in share/man/man1 skidless.1)
manual_file(bash skidless.bash.in share/bash-completion/completions skidless)
manual_file(zsh skidless.zsh.in share/zsh/site-functions _skidless)
