foreach(client counting hostile killing misses papi_client sampling waiting)
  add_executable(${client} programs/${client}.c)
  # The cases set a default field again, and ignore results that later checks make up for.
  target_compile_options(${client} PRIVATE -O1 -fPIE -Wall -Wno-override-init -Wno-unused-result)
  target_compile_definitions(${client} PRIVATE _GNU_SOURCE)
  target_link_options(${client} PRIVATE -pie -pthread -Wl,--build-id)
endforeach()
target_link_libraries(papi_client PRIVATE papi)

skidless_test(serve_test
  NEEDS skidless counting hostile killing misses papi_client sampling waiting
  LINKS nlohmann_json::nlohmann_json
  SOURCES abi_test.cpp perf_tool_test.cpp)
target_compile_definitions(serve_test PRIVATE CLIENTS="${CMAKE_CURRENT_BINARY_DIR}")
