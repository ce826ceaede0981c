skidless_test(pmu_test
  LINKS common_pmu rapidcheck
  SOURCES simulation.cpp branch_stack_test.cpp bug_test.cpp overflow_test.cpp scheduling_test.cpp)
