# What is installed besides the executables and the manual, and how CPack packs it. `./dev package` runs CPack.
install(FILES include/skidless.h DESTINATION include)
install(FILES README.md CONTRIBUTING.md LICENSE DESTINATION share/doc/skidless)
install(DIRECTORY docs DESTINATION share/doc/skidless)

set(CPACK_GENERATOR DEB TGZ)
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_FILE_NAME "skidless-${PROJECT_VERSION}-linux-x86_64")
set(CPACK_PACKAGE_CONTACT "The skidless project")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "exact performance counters, profiles and replay, in software")
set(CPACK_PRE_BUILD_SCRIPTS "${CMAKE_CURRENT_LIST_DIR}/FinishPackage.cmake")

set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_COMPRESSION_TYPE xz)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "gdb, linux-perf")
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION
  "skidless runs an unmodified program through a binary translator that counts
what it retires. It serves perf_event_open where the hardware counters are
missing, and records runs for an exact replay and for debugging backwards.")
include(CPack)
