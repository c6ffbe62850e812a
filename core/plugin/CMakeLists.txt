weft_layer(plugin COLD
  SOURCES call.cc discovery.cc env.cc env_abi.cc event.cc library.cc net.cc net_adapter.cc net_devices.cc
          profiler.cc tuner.cc
  USES weft_base Boost::headers ${CMAKE_DL_LIBS})
target_compile_definitions(weft_plugin PRIVATE BOOST_DLL_USE_STD_FS)
