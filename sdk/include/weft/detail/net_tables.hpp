#pragma once

#include <array>
#include <weft/detail/net_objects.hpp>

namespace weft::sdk::detail {

// The tables' functions. Where versions differ, a slot's type picks the overload that fits it.
template <typename Plugin>
struct WEFT_SDK_LOCAL NetEntries {
  using Context = NetContext<Plugin>;
  using Group = std::array<NetMessage, kLargestNetGroup>;

  static ncclResult_t init(ncclDebugLogger_t logger) {
    set_logger(logger);
    return guard(Context::start_shared);
  }
  static ncclResult_t init(ncclDebugLogger_t logger, ncclProfilerCallback_t /*profiler*/) {
    return init(logger);
  }
  static ncclResult_t init(void** context, uint64_t /*communicator*/, ncclNetCommConfig_v11_t* config,
                           ncclDebugLogger_t logger, ncclProfilerCallback_t /*profiler*/) {
    set_logger(logger);
    const int traffic_class = config != nullptr ? config->trafficClass : NCCL_NET_TRAFFIC_CLASS_UNDEF;
    return guard([&] { *context = new Context(traffic_class); });
  }

  static ncclResult_t devices(int* count) {
    return guard([&] { *count = static_cast<int>(Context::current_devices()->size()); });
  }

  template <typename Properties>
  static ncclResult_t properties(int index, Properties* out) {
    return guard([&] {
      const auto devices = Context::current_devices();
      NetDevice& device = Context::device_at(*devices, index);
      *out = {};
      out->name = device.name.data();
      out->pciPath = device.pci_path.empty() ? nullptr : device.pci_path.data();
      out->guid = device.guid.value_or(index);
      out->ptrSupport = device.memory_kinds;
      out->speed = device.megabits_per_second;
      out->port = device.port;
      out->maxComms = device.most_connections;
      out->maxRecvs = NetLimits(device).group;
      if constexpr (requires { out->regIsGlobal; }) out->regIsGlobal = device.registrations_are_shared;
      if constexpr (requires { out->vProps; }) {
        out->vProps = {1, {index}};
        out->maxP2pBytes = out->maxCollBytes = NetLimits(device).message;
        out->forceFlush = device.always_flush;
      }
      if constexpr (requires { out->maxMultiRequestSize; }) out->maxMultiRequestSize = 1;
      if constexpr (requires { out->railId; }) out->railId = out->planeId = NCCL_NET_ID_UNDEF;
    });
  }

  static ncclResult_t listen(int device, void* handle, void** listener) {
    return guard([&] { *listener = Context::shared().listen(device, handle); });
  }
  static ncclResult_t listen(void* context, int device, void* handle, void** listener) {
    return guard([&] { *listener = Context::at(context).listen(device, handle); });
  }

  template <typename... Offload>
  static ncclResult_t connect(int device, void* handle, void** sender, Offload**... /*offload*/) {
    return guard([&] { *sender = Context::shared().connect(device, handle); });
  }
  static ncclResult_t connect(int device, ncclNetCommConfig_v10_t* config, void* handle, void** sender,
                              ncclNetDeviceHandle_v10_t** /*offload*/) {
    return guard([&] { *sender = Context::shared().connect(device, handle, config); });
  }
  static ncclResult_t connect(void* context, int device, void* handle, void** sender,
                              ncclNetDeviceHandle_v11_t** /*offload*/) {
    return guard([&] { *sender = Context::at(context).connect(device, handle); });
  }

  template <typename... Offload>
  static ncclResult_t accept(void* listener, void** receiver, Offload**... /*offload*/) {
    return guard([&] { *receiver = object_at<NetDoor>(listener, "listener").accept(); });
  }

  template <typename Size>
  static ncclResult_t register_memory(void* comm, void* data, Size size, int type, void** registration) {
    return guard([&] {
      const std::span memory(static_cast<std::byte*>(data), bytes(size));
      NetEnd& end = NetEnd::at(comm);
      *registration = type == NCCL_PTR_HOST ? end.connection().register_memory(memory)
                                            : end.register_device_memory({memory});
    });
  }
  static ncclResult_t register_dma_buf(void* comm, void* data, size_t size, int /*type*/, uint64_t offset,
                                       int fd, void** registration) {
    return guard([&] {
      *registration =
          NetEnd::at(comm).register_device_memory({{static_cast<std::byte*>(data), size}, fd, offset});
    });
  }
  static ncclResult_t deregister_memory(void* comm, void* registration) {
    return guard([&] { NetEnd::at(comm).connection().deregister_memory(registration); });
  }

  template <typename Size>
  static ncclResult_t isend(void* sender, void* data, Size size, int tag, void* registration,
                            void** request) {
    return guard([&] {
      NetEnd& end = NetEnd::at(sender);
      if (bytes(size) > end.limits().message) {
        throw Error(ncclInvalidArgument,
                    "a message of " + std::to_string(size) + " bytes exceeds maxP2pBytes");
      }
      const NetMessage message{static_cast<std::byte*>(data), bytes(size), registration, tag};
      *request = end.post({&message, 1});
    });
  }
  static ncclResult_t isend(void* sender, void* data, size_t size, int tag, void* registration,
                            void* /*profiler_handle*/, void** request) {
    return isend(sender, data, size, tag, registration, request);
  }

  template <typename Size>
  static ncclResult_t irecv(void* receiver, int count, void** data, Size* sizes, int* tags,
                            void** registrations, void** request) {
    return guard([&] {
      NetEnd& end = NetEnd::at(receiver);
      Group group;
      *request = end.post(gather(group, end, count, data, sizes, tags, registrations));
    });
  }
  static ncclResult_t irecv(void* receiver, int count, void** data, size_t* sizes, int* tags,
                            void** registrations, void** /*profiler_handles*/, void** request) {
    return irecv(receiver, count, data, sizes, tags, registrations, request);
  }

  static ncclResult_t iflush(void* receiver, int count, void** data, int* sizes, void** registrations,
                             void** request) {
    *request = nullptr;
    return guard([&] {
      NetEnd& end = NetEnd::at(receiver);
      if (!end.has_device_memory()) return;
      Group group;
      *request = end.post_flush(gather(group, end, count, data, sizes, nullptr, registrations));
    });
  }

  template <typename Size>
  static std::span<const NetMessage> gather(Group& group, const NetEnd& end, int count, void** data,
                                            const Size* sizes, const int* tags, void** registrations) {
    if (const int most = end.limits().group; count < 1 || count > most) {
      const std::string allowed = most == 1 ? "1 buffer" : "1 to " + std::to_string(most) + " buffers";
      throw Error(ncclInvalidArgument, "a receive takes " + allowed + ", not " + std::to_string(count));
    }
    for (int i = 0; i < count; ++i) {
      group[i] = {static_cast<std::byte*>(data[i]), std::min(bytes(sizes[i]), kLargestNetMessage),
                  registrations != nullptr ? registrations[i] : nullptr, tags != nullptr ? tags[i] : 0};
    }
    return std::span(group).first(count);
  }

  static ncclResult_t test(void* request, int* done, int* sizes) {
    *done = 0;
    return guard([&] { *done = NetEnd::test(request, sizes) ? 1 : 0; });
  }

  template <typename Object>
  static ncclResult_t destroy(void* object) {
    return guard([&] { delete static_cast<Object*>(object); });
  }

  static size_t bytes(size_t size) { return size; }
  static size_t bytes(int size) {
    if (size < 0) throw Error(ncclInvalidArgument, "a size of " + std::to_string(size) + " is negative");
    return size;
  }

  template <typename Table>
  static constexpr Table table(const char* name) {
    Table table{};
    table.name = name;
    table.init = init;
    table.devices = devices;
    table.getProperties = properties;
    table.listen = listen;
    table.connect = connect;
    table.accept = accept;
    table.regMr = register_memory;
    table.regMrDmaBuf = register_dma_buf;
    table.deregMr = deregister_memory;
    table.isend = isend;
    table.irecv = irecv;
    table.iflush = iflush;
    table.test = test;
    table.closeSend = table.closeRecv = destroy<NetEnd>;
    table.closeListen = destroy<NetDoor>;
    if constexpr (requires { table.finalize; }) table.finalize = destroy<Context>;
    return table;
  }
};

}  // namespace weft::sdk::detail
