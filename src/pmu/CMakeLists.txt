skidless_room(pmu
  USES counts
  SOURCES branch_stack.cpp plan.cpp pmu.cpp)
