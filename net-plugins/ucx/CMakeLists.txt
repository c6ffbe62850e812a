pkg_check_modules(ucx QUIET ucx>=1.13)
if(NOT ucx_FOUND)
  message(NOTICE "The UCX plugin is left out: it needs the headers of UCX 1.13 or later.")
  return()
endif()

weft_plugin(nccl-net-ucx connection.cc device.cc door.cc endpoint.cc handshake.cc library.cc plugin.cc ports.cc
                         worker.cc)
target_include_directories(nccl-net-ucx SYSTEM PRIVATE ${ucx_INCLUDE_DIRS})
target_compile_definitions(nccl-net-ucx PRIVATE UCX_FOLDER="${ucx_LIBDIR}")
target_link_libraries(nccl-net-ucx PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
