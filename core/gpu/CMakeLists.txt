# The command line uses the first too, to stand where a user's program would.
weft_layer(gpu_device COLD SOURCES device.cc USES weft_plugin)
weft_layer(gpu COLD
  SOURCES allocator.cc background.cc batch.cc engine.cc launch_order.cc local_links.cc net_links.cc owners.cc
          rank_memory.cc regions.cc relay.cc seat.cc strands.cc timeline.cc handoffs.cc
  USES weft_gpu_device weft_host)

if(WEFT_GPU_MODULES)
  add_subdirectory(module)
endif()
