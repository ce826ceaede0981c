skidless_test(doctor_test
  NEEDS skidless
  LINKS frontend_doctor
  SOURCES no_pmu_test.cpp under_run_test.cpp verdict_test.cpp)
