weft_layer(base
  SOURCES doorbell.cc error.cc failure.cc log.cc memory.cc param.cc thread.cc waiter.cc
  USES weft_sdk spdlog::spdlog Threads::Threads)
