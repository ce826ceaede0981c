foreach(suite completion docs manual)
  add_test(NAME Shipping.${suite} COMMAND Python3::Interpreter -B "${CMAKE_CURRENT_SOURCE_DIR}/${suite}_test.py")
  set_tests_properties(Shipping.${suite} PROPERTIES ENVIRONMENT "SKIDLESS=$<TARGET_FILE:skidless>")
endforeach()
