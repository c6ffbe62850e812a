pkg_check_modules(ibverbs QUIET IMPORTED_TARGET libibverbs>=1.14)
if(NOT ibverbs_FOUND)
  message(NOTICE "The verbs plugin is left out: it needs the headers of libibverbs, from rdma-core 36 or later.")
  return()
endif()

weft_plugin(nccl-net-verbs adapter.cc address.cc connection.cc devices.cc meeting.cc plugin.cc queue_pairs.cc settings.cc)
target_link_libraries(nccl-net-verbs PRIVATE PkgConfig::ibverbs)
