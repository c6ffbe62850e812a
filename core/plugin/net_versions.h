// One adapter for each version of the net ABI. Each states what differs from the one before it, and calls a
// table of its own version or a later one.
#pragma once

#include <weft/abi/net.h>

#include <algorithm>
#include <climits>

#include "base/log.h"
#include "plugin/net.h"

namespace weft::plugin {

// Plugins are tested up to NCCL's largest chunk, and `test` gives sizes as int in every version.
inline constexpr size_t kLargestNetMessage = size_t{1} << 30;

struct NetTransfer {
  void* data;
  size_t size;  // At most kLargestNetMessage.
  int tag;
  void* memory;
  void* profiler_handle;
};

// The same for each buffer of a receive.
struct NetTransfers {
  int count;  // At most Net::kLargestGroup.
  void** data;
  size_t* sizes;
  int* tags;
  void** memories;
  void** profiler_handles;
};

template <typename Table>
struct NetV6 {
  using Properties = ncclNetProperties_v6_t;
  static constexpr bool kInitIsShared = true;  // By the process: a second call can fail.
  static constexpr size_t kLargestRegion = INT_MAX;
  static constexpr int kMaxRequests = 8;

  static bool is_host_driven(const Properties& /*device*/) { return true; }
  static size_t max_p2p_bytes(const auto& /*device*/) { return kLargestNetMessage; }

  void configure(const NetRequest& /*request*/) {}
  ncclResult_t init(const NetRequest& /*request*/) { return table->init(log::from_plugin); }
  ncclResult_t finalize() { return ncclSuccess; }

  ncclResult_t listen(int device, void* handle, void** listener) {
    return table->listen(device, handle, listener);
  }
  ncclResult_t connect(int device, void* handle, void** sender) {
    return table->connect(device, handle, sender);
  }
  ncclResult_t accept(void* listener, void** receiver) { return table->accept(listener, receiver); }

  ncclResult_t isend(void* sender, NetTransfer t, void** request) {
    return table->isend(sender, t.data, static_cast<int>(t.size), t.tag, t.memory, request);
  }
  ncclResult_t irecv(void* receiver, NetTransfers t, void** request) {
    std::array<int, Net::kLargestGroup> sizes;
    std::copy_n(t.sizes, t.count, sizes.begin());
    return table->irecv(receiver, t.count, t.data, sizes.data(), t.tags, t.memories, request);
  }

  const Table* table = nullptr;  // Not a copy: some plugins fill it in only during init.
};

// The address of a null device handle tells a plugin that no GPU kernel will drive the connection.
template <typename Table>
struct NetV7 : NetV6<Table> {
  using Properties = ncclNetProperties_v7_t;
  static constexpr int kMaxRequests = NCCL_NET_MAX_REQUESTS;

  static bool is_host_driven(const auto& device) { return device.netDeviceType == NCCL_NET_DEVICE_HOST; }

  ncclResult_t connect(int device, void* handle, void** sender) {
    ncclNetDeviceHandle_v7_t* offload = nullptr;
    return this->table->connect(device, handle, sender, &offload);
  }
  ncclResult_t accept(void* listener, void** receiver) {
    ncclNetDeviceHandle_v7_t* offload = nullptr;
    return this->table->accept(listener, receiver, &offload);
  }
};

template <typename Table>
struct NetV8 : NetV7<Table> {
  using Properties = ncclNetProperties_v8_t;
  static constexpr size_t kLargestRegion = SIZE_MAX;
};

template <typename Table>
struct NetV9 : NetV8<Table> {
  using Properties = ncclNetProperties_v9_t;

  static size_t max_p2p_bytes(const auto& device) { return device.maxP2pBytes; }

  ncclResult_t isend(void* sender, NetTransfer t, void** request) {
    return this->table->isend(sender, t.data, t.size, t.tag, t.memory, request);
  }
  ncclResult_t irecv(void* receiver, NetTransfers t, void** request) {
    return this->table->irecv(receiver, t.count, t.data, t.sizes, t.tags, t.memories, request);
  }
};

template <typename Table>
struct NetV10 : NetV9<Table> {
  static ncclProfilerCallback_t profiler_of(const NetRequest& request) {
    if (request.profiler != nullptr) return request.profiler;
    return [](void**, int, void*, int64_t, void*) { return ncclSuccess; };
  }

  void configure(const NetRequest& request) { config.trafficClass = request.traffic_class; }
  ncclResult_t init(const NetRequest& request) {
    return this->table->init(log::from_plugin, profiler_of(request));
  }

  ncclResult_t connect(int device, void* handle, void** sender) {
    ncclNetDeviceHandle_v10_t* offload = nullptr;
    return this->table->connect(device, &config, handle, sender, &offload);
  }

  ncclResult_t isend(void* sender, NetTransfer t, void** request) {
    return this->table->isend(sender, t.data, t.size, t.tag, t.memory, t.profiler_handle, request);
  }
  ncclResult_t irecv(void* receiver, NetTransfers t, void** request) {
    return this->table->irecv(receiver, t.count, t.data, t.sizes, t.tags, t.memories, t.profiler_handles,
                              request);
  }

  ncclNetCommConfig_v10_t config{};  // The plugin may keep its address.
};

template <typename Table>
struct NetV11 : NetV10<Table> {
  using Properties = ncclNetProperties_v11_t;
  static constexpr bool kInitIsShared = false;

  ncclResult_t init(const NetRequest& request) {
    return this->table->init(&context, request.communicator_id, &this->config, log::from_plugin,
                             this->profiler_of(request));
  }
  ncclResult_t finalize() {
    return this->table->finalize != nullptr ? this->table->finalize(context) : ncclSuccess;
  }

  ncclResult_t listen(int device, void* handle, void** listener) {
    return this->table->listen(context, device, handle, listener);
  }
  ncclResult_t connect(int device, void* handle, void** sender) {
    ncclNetDeviceHandle_v11_t* offload = nullptr;
    return this->table->connect(context, device, handle, sender, &offload);
  }

  void* context = nullptr;  // A plugin may leave it null.
};

template <typename Table>
struct NetV12 : NetV11<Table> {
  using Properties = ncclNetProperties_v12_t;
};

}  // namespace weft::plugin
