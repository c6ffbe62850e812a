weft_test(net_plugins SOURCES interfaces_test.cc socket_test.cc USES weft_sdk Threads::Threads ${CMAKE_DL_LIBS})
add_dependencies(net_plugins_test nccl-net-socket)
target_compile_definitions(net_plugins_test PRIVATE SOCKET_PLUGIN="$<TARGET_FILE:nccl-net-socket>")
