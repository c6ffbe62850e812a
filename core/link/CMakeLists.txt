weft_layer(link COLD
  SOURCES allocator.cc links.cc net_channels.cc net_link.cc net_route.cc net_trace.cc regions.cc
          service_thread.cc shm_link.cc
  USES weft_bootstrap weft_plugin weft_schedule)
