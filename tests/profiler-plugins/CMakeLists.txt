find_package(nlohmann_json CONFIG REQUIRED)

add_library(counting_profiler MODULE counting_profiler.c)
target_link_libraries(counting_profiler PRIVATE weft_sdk)
set_target_properties(counting_profiler PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

weft_test(profiler_plugins
  SOURCES calls_test.cc files_test.cc hosts_test.cc ids_test.cc metrics_test.cc output.cc
  USES weft_test_support nlohmann_json::nlohmann_json)
target_compile_definitions(profiler_plugins_test PRIVATE
  COUNTING_PROFILER="$<TARGET_FILE:counting_profiler>" TRACE_PROFILER="$<TARGET_FILE:nccl-profiler-trace>")
add_dependencies(profiler_plugins_test counting_profiler nccl-net-socket nccl-profiler-metrics nccl-profiler-trace)

# ./dev test puts it there.
find_program(WEFT_PROMTOOL promtool PATHS ${PROJECT_SOURCE_DIR}/build/prometheus/usr/bin)
if(WEFT_PROMTOOL)
  target_compile_definitions(profiler_plugins_test PRIVATE PROMTOOL="${WEFT_PROMTOOL}")
else()
  message(NOTICE "There is no promtool, so no test runs it on the metrics")
endif()
