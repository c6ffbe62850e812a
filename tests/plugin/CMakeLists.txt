set(fakes ${CMAKE_CURRENT_BINARY_DIR}/fakes)

weft_test(plugin SOURCES net_devices_test.cc net_test.cc USES weft_plugin)
add_executable(plugin_probe probe.cc)
target_link_libraries(plugin_probe PRIVATE weft_plugin)
add_dependencies(plugin_test plugin_probe nccl-net-socket)
target_compile_definitions(plugin_test PRIVATE TWO_SOCKETS="${CMAKE_CURRENT_SOURCE_DIR}/two_sockets.xml"
                                               FAKES="${fakes}" PROBE="$<TARGET_FILE:plugin_probe>"
                                               SOCKET_PLUGIN="$<TARGET_FILE:nccl-net-socket>")
# One folder below the prefix, like bin/weft, a program finds the bundled plugins.
set_target_properties(plugin_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)

function(fake_net flavour source)
  add_library(nccl-net-${flavour} MODULE ${source})
  target_link_libraries(nccl-net-${flavour} PRIVATE weft_sdk)
  target_compile_definitions(nccl-net-${flavour} PRIVATE FLAVOUR="${flavour}")
  target_compile_options(nccl-net-${flavour} PRIVATE -Wno-unused-parameter)
  set_target_properties(nccl-net-${flavour} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${fakes})
  add_dependencies(plugin_test nccl-net-${flavour})
endfunction()

foreach(flavour healthy refusing deviceless incomplete offloaded)
  fake_net(${flavour} fake_net.c)
endforeach()
fake_net(tableless net_layout.c)
