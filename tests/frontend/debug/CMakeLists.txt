# SKIDLESS_TEST_GDB in the environment names another gdb than the one in PATH.
foreach(suite commands dap gdb lldb protocol query walk)
  add_test(NAME Debug.${suite} COMMAND Python3::Interpreter -B "${CMAKE_CURRENT_SOURCE_DIR}/${suite}_test.py")
  set_tests_properties(Debug.${suite} PROPERTIES ENVIRONMENT "SKIDLESS=$<TARGET_FILE:skidless>")
endforeach()
