set(fakes ${CMAKE_CURRENT_BINARY_DIR}/fakes)
set(socket_plugin SOCKET_PLUGIN="$<TARGET_FILE:nccl-net-socket>")

weft_test(net_plugins
  SOURCES interfaces_test.cc jobs_test.cc socket_test.cc wrapper_test.cc
  USES weft_test_support ${CMAKE_DL_LIBS})
add_dependencies(net_plugins_test nccl-net-socket)
target_compile_definitions(net_plugins_test PRIVATE ${socket_plugin} FAKES="${fakes}")

function(net_for_jobs name source)
  add_library(nccl-net-${name} MODULE ${source})
  target_link_libraries(nccl-net-${name} PRIVATE weft_sdk ${CMAKE_DL_LIBS})
  target_compile_definitions(nccl-net-${name} PRIVATE ${ARGN})
  target_compile_options(nccl-net-${name} PRIVATE -O0 $<$<COMPILE_LANGUAGE:C>:-Wno-unused-parameter>)
  set_target_properties(nccl-net-${name} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${fakes})
  add_dependencies(net_plugins_test nccl-net-${name})
endfunction()

foreach(version RANGE 6 12)
  net_for_jobs(fussy${version} fussy_net.c VERSION=${version} ${socket_plugin})
endforeach()
net_for_jobs(unsupported unsupported_net.c)
net_for_jobs(unix ${PROJECT_SOURCE_DIR}/sdk/templates/net/plugin.cc)
