set(fakes ${CMAKE_CURRENT_BINARY_DIR}/fakes)

weft_test(profiler SOURCES events_test.cc profiler_wrapper_test.cc profiler_layout.c USES weft_test_support)
target_compile_definitions(profiler_test PRIVATE FAKES="${fakes}")

function(profiler_fake name source definition)
  add_library(${name} MODULE ${source})
  target_link_libraries(${name} PRIVATE weft_sdk ${CMAKE_DL_LIBS})
  target_compile_definitions(${name} PRIVATE ${definition})
  set_target_properties(${name} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${fakes})
  add_dependencies(profiler_test ${name} nccl-net-socket)
endfunction()

foreach(version RANGE 1 7)
  profiler_fake(nccl-profiler-v${version} fake_profiler.c VERSION=${version})
endforeach()
profiler_fake(nccl-net-reporting reporting_net.c SOCKET_PLUGIN="$<TARGET_FILE:nccl-net-socket>")
target_sources(nccl-net-reporting PRIVATE fake_profiler.c)
target_compile_definitions(nccl-net-reporting PRIVATE VERSION=5)

add_library(idle_plugins MODULE idle_plugins.cc)
target_link_libraries(idle_plugins PRIVATE weft_sdk)
set_target_properties(idle_plugins PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${fakes})
add_executable(overhead_bench overhead_bench.cc)
target_link_libraries(overhead_bench PRIVATE weft)
target_compile_definitions(overhead_bench PRIVATE IDLE_PLUGINS="$<TARGET_FILE:idle_plugins>")
add_dependencies(overhead_bench idle_plugins nccl-net-socket nccl-profiler-metrics nccl-profiler-record
                 nccl-profiler-trace)
