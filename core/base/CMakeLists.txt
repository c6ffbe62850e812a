weft_layer(base
  SOURCES cgroup.cc doorbell.cc error.cc failure.cc log.cc machine.cc memory.cc param.cc thread.cc topology.cc
          waiter.cc
  USES weft_sdk spdlog::spdlog Threads::Threads PkgConfig::hwloc PkgConfig::sodium)
