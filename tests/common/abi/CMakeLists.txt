skidless_test(abi_test
  SOURCES manual_page_test.cpp outputs_test.cpp policy_test.cpp trial.cpp
  LINKS common_abi)
