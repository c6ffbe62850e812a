// Turns one class into a net plugin of every ABI version, 6 to 12:
//
//   struct Mine {
//     struct Handle { ... };  // Plain bytes that tell a sender where the listener is.
//     static std::vector<NetDevice> devices();  // Or of a type derived from NetDevice.
//     std::unique_ptr<NetListener> listen(const NetDevice&, Handle&);
//     std::unique_ptr<NetConnection> connect(const NetDevice&, Handle&);  // Null for "not yet".
//   };
//   WEFT_EXPORT_NET(Mine, "mine");
//
// Each communicator gets one object; before v11 the process shares one. Calls on one object, listener or
// connection never overlap. None should block, and any may throw. connect may keep its progress in the
// handle, and may take the traffic class as a third argument.
#pragma once

#include <weft/abi/net.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstring>
#include <exception>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "common.hpp"

namespace weft::sdk {

inline constexpr size_t kLargestNetMessage = size_t{1} << 30;  // The ABI reports sizes as int.
inline constexpr int kLargestNetGroup = 8;                     // NCCL groups no more.

struct NetDevice {
  std::string name;
  int megabits_per_second = 10'000;
  std::string pci_path{};          // The device's folder under /sys; empty for a virtual one.
  std::optional<uint64_t> guid{};  // Equal for the ports of one adapter. By default, the device's number.
  int port = 0;
  int most_connections = 65536;
  size_t largest_message = kLargestNetMessage;
  int largest_group = 1;                  // Buffers in one receive, up to kLargestNetGroup.
  int memory_kinds = NCCL_PTR_HOST;       // Others need NetConnection::register_device_memory.
  bool registrations_are_shared = false;  // Registering memory with a second connection is cheap.
  bool always_flush = false;              // The host must flush device memory, whatever the topology.
};

struct NetMessage {
  std::byte* data = nullptr;
  size_t size = 0;               // For a receive, the room.
  void* registration = nullptr;  // What register_memory returned.
  int tag = 0;                   // A send fills the buffer with its tag in the oldest open group.
};

struct NetDeviceMemory {
  std::span<std::byte> memory;
  int dma_buf = -1;  // A descriptor that stays the host's, or -1 for memory that the driver knows by address.
  uint64_t dma_buf_offset = 0;
};

namespace detail {
class NetEnd;
}

// A connection's unfinished sends or receives, oldest first. A message stays in place until it is finished.
// The buffers of a grouped receive are one message each.
class NetQueue {
 public:
  bool empty() const { return posted_ == finished_; }
  size_t size() const { return posted_ - finished_; }
  const NetMessage& operator[](size_t index) const { return slot(finished_ + index).message; }

  // Hands the oldest message back to the host, with the number of bytes that it turned out to have.
  void finish_oldest(size_t bytes) {
    if (empty()) throw Error(ncclInternalError, "finish_oldest was called on an empty queue");
    Request& request = slot(finished_++);
    request.message.size = bytes;
    request.done = true;
  }

 private:
  friend detail::NetEnd;

  struct Request {
    NetMessage message;
    void* end = nullptr;  // Null while the slot is free.
    bool done = false;
    bool is_flush = false;
    uint8_t group = 1;  // The host holds the last slot of a group, which says how many there are.
  };

  void make_room(size_t largest_group) {
    requests_.resize(std::bit_ceil(NCCL_NET_MAX_REQUESTS * largest_group));
  }

  Request& slot(size_t number) { return requests_[number & (requests_.size() - 1)]; }
  const Request& slot(size_t number) const { return requests_[number & (requests_.size() - 1)]; }

  bool has_room_for(size_t count) const {
    for (size_t i = 0; i < count; ++i) {
      if (slot(posted_ + i).end != nullptr) return false;
    }
    return true;
  }

  Request& push(std::span<const NetMessage> group, void* end, bool is_flush) {
    for (const NetMessage& message : group)
      slot(posted_++) = {message, end, false, is_flush, static_cast<uint8_t>(group.size())};
    return slot(posted_ - 1);
  }

  void release(const Request& last, int* sizes) {
    const size_t first = (&last - requests_.data()) + requests_.size() + 1 - last.group;
    for (size_t i = 0; i < last.group; ++i) {
      slot(first + i).end = nullptr;
      if (sizes != nullptr) sizes[i] = static_cast<int>(slot(first + i).message.size);
    }
  }

  std::vector<Request> requests_;
  size_t posted_ = 0;
  size_t finished_ = 0;
};

// One end of a connection, which carries messages one way and in order. Destruction closes it.
class NetConnection {
 public:
  virtual ~NetConnection() = default;

  // Moves what can be moved without waiting. The queue is not empty. An exception breaks the connection.
  virtual void transfer(NetQueue& queue) = 0;

  // Every message lies within memory that has been registered with its connection.
  virtual void* register_memory(std::span<std::byte> /*memory*/) { return nullptr; }
  virtual void deregister_memory(void* /*registration*/) {}

  // Sees each send, or each receive's group of buffers, before it joins the queue. False has the host try
  // again later.
  virtual bool start(std::span<const NetMessage> /*group*/) { return true; }

  virtual void* register_device_memory(const NetDeviceMemory& /*memory*/) {
    throw Error(ncclInvalidArgument, "this plugin takes host memory only");
  }

  // Like transfer, for received messages that the GPU is yet to be sure to see.
  virtual void flush(NetQueue& queue) {
    while (!queue.empty()) queue.finish_oldest(queue[0].size);
  }
};

class NetListener {
 public:
  virtual ~NetListener() = default;

  // The receiving end, or null if the sender has not come yet.
  virtual std::unique_ptr<NetConnection> accept() = 0;
};

namespace detail {

template <typename Object>
Object& object_at(void* address, const char* what) {
  if (address == nullptr) throw Error(ncclInvalidArgument, std::string("the ") + what + " is null");
  return *static_cast<Object*>(address);
}

struct NetLimits {
  explicit NetLimits(const NetDevice& device)
      : message(std::min(device.largest_message, kLargestNetMessage)),
        group(std::clamp(device.largest_group, 1, kLargestNetGroup)) {}

  size_t message;
  int group;
};

// What the host holds as a send or receive comm.
class WEFT_SDK_LOCAL NetEnd {
 public:
  NetEnd(std::unique_ptr<NetConnection> connection, NetLimits limits)
      : limits_(limits), connection_(std::move(connection)) {
    queue_.make_room(limits.group);
  }

  static NetEnd* around(std::unique_ptr<NetConnection> connection, NetLimits limits) {
    return connection ? new NetEnd(std::move(connection), limits) : nullptr;
  }
  static NetEnd& at(void* comm) { return object_at<NetEnd>(comm, "connection"); }

  NetConnection& connection() { return *connection_; }
  const NetLimits& limits() const { return limits_; }

  void* register_device_memory(const NetDeviceMemory& memory) {
    flushes_.make_room(limits_.group);
    return connection_->register_device_memory(memory);
  }
  bool has_device_memory() const { return !flushes_.requests_.empty(); }

  // Null if every slot is taken, or the connection puts it off.
  void* post(std::span<const NetMessage> group) {
    if (!queue_.has_room_for(group.size()) || (!failure_ && !connection_->start(group))) return nullptr;
    NetQueue::Request& request = queue_.push(group, this, false);
    // Behind an unfinished request the connection is known to be stalled, and a try would be wasted.
    if (queue_.size() == group.size()) advance(false);
    return &request;
  }

  // Null if it is done.
  void* post_flush(std::span<const NetMessage> group) {
    if (!flushes_.has_room_for(group.size())) throw Error(ncclInvalidUsage, "too many flushes are open");
    NetQueue::Request& request = flushes_.push(group, this, true);
    advance(true);
    if (!request.done) return &request;
    flushes_.release(request, nullptr);
    return nullptr;
  }

  // A broken connection throws here, and only for requests that it left unfinished: a peer may close while
  // its last messages wait to be tested.
  static bool test(void* opaque, int* sizes) {
    auto* request = static_cast<NetQueue::Request*>(opaque);
    if (request == nullptr || request->end == nullptr) {
      throw Error(ncclInvalidArgument, "test was given a request that is not open");
    }
    NetEnd& end = *static_cast<NetEnd*>(request->end);
    if (!request->done) end.advance(request->is_flush);
    if (!request->done) {
      if (end.failure_) std::rethrow_exception(end.failure_);
      return false;
    }
    if (request->is_flush) {
      end.flushes_.release(*request, nullptr);
    } else {
      end.queue_.release(*request, sizes);
    }
    return true;
  }

 private:
  void advance(bool flushes) {
    try {
      if (!failure_) flushes ? connection_->flush(flushes_) : connection_->transfer(queue_);
    } catch (...) {
      failure_ = std::current_exception();
    }
  }

  NetLimits limits_;
  NetQueue queue_;
  NetQueue flushes_;  // Without room until there is device memory.
  std::exception_ptr failure_;
  std::unique_ptr<NetConnection> connection_;  // Closed while the messages that it may refer to still exist.
};

// What the host holds as a listen comm.
struct WEFT_SDK_LOCAL NetDoor {
  NetEnd* accept() const { return NetEnd::around(listener->accept(), limits); }

  std::unique_ptr<NetListener> listener;
  NetLimits limits;
};

// One object of the plugin's class. The ABI asks about devices without a context, so they belong to the
// process: they are chosen when a context is made while there is no other.
template <typename Plugin>
class WEFT_SDK_LOCAL NetContext {
 public:
  using Devices = decltype(Plugin::devices());
  using Handle = typename Plugin::Handle;
  static_assert(std::is_trivially_copyable_v<Handle> && sizeof(Handle) <= NCCL_NET_HANDLE_MAXSIZE,
                "a Handle travels as at most 128 plain bytes");

  explicit NetContext(int traffic_class) : traffic_class_(traffic_class) {}

  static NetContext& at(void* context) { return object_at<NetContext>(context, "context"); }

  // For the versions that have no context, and no finalize.
  static void start_shared() {
    const std::lock_guard lock(process().mutex);
    if (process().shared == nullptr) process().shared = new NetContext(NCCL_NET_TRAFFIC_CLASS_UNDEF);
  }
  static NetContext& shared() { return at(process().shared); }

  static std::shared_ptr<Devices> current_devices() {
    const std::lock_guard lock(process().mutex);
    std::shared_ptr<Devices> devices = process().devices.lock();
    if (!devices) throw Error(ncclInvalidUsage, "there are no devices before init or after finalize");
    return devices;
  }

  static auto& device_at(Devices& devices, int index) {
    if (static_cast<size_t>(index) >= devices.size()) {
      throw Error(ncclInvalidArgument,
                  "there is no device " + std::to_string(index) + " among " + std::to_string(devices.size()));
    }
    return devices[index];
  }

  NetDoor* listen(int index, void* handle_bytes) {
    const std::lock_guard lock(mutex_);
    auto handle = Handle();
    auto& device = device_at(*devices_, index);
    std::unique_ptr<NetListener> listener = plugin_.listen(device, handle);
    if (!listener) throw Error(ncclInternalError, "listen returned no listener");
    std::memcpy(handle_bytes, &handle, sizeof handle);
    return new NetDoor{std::move(listener), NetLimits(device)};
  }

  NetEnd* connect(int index, void* handle_bytes, const ncclNetCommConfig_v10_t* config = nullptr) {
    const std::lock_guard lock(mutex_);
    const auto& device = device_at(*devices_, index);
    Handle handle;
    std::memcpy(&handle, handle_bytes, sizeof handle);  // The host's bytes need not be aligned.
    std::unique_ptr<NetConnection> connection;
    if constexpr (requires { plugin_.connect(device, handle, traffic_class_); }) {
      connection = plugin_.connect(device, handle, config != nullptr ? config->trafficClass : traffic_class_);
    } else {
      connection = plugin_.connect(device, handle);
    }
    std::memcpy(handle_bytes, &handle, sizeof handle);
    return NetEnd::around(std::move(connection), NetLimits(device));
  }

 private:
  struct Process {
    std::recursive_mutex mutex;
    std::weak_ptr<Devices> devices;
    std::atomic<NetContext*> shared = nullptr;
  };

  static Process& process() {
    static auto* const instance = new Process;  // Never destroyed: the host's threads may call during exit.
    return *instance;
  }

  static std::shared_ptr<Devices> choose_devices() {
    const std::lock_guard lock(process().mutex);
    std::shared_ptr<Devices> devices = process().devices.lock();
    if (!devices) process().devices = devices = std::make_shared<Devices>(Plugin::devices());
    return devices;
  }

  int traffic_class_;
  std::shared_ptr<Devices> devices_ = choose_devices();
  std::mutex mutex_;
  Plugin plugin_{};
};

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

}  // namespace detail
}  // namespace weft::sdk

// Not const: a host may fill the slots that are null.
#define WEFT_DETAIL_NET_TABLE(Class, name, version)                           \
  WEFT_SDK_EXPORT constinit ncclNet_v##version##_t ncclNetPlugin_v##version = \
      ::weft::sdk::detail::NetEntries<Class>::table<ncclNet_v##version##_t>(name)

// Use it once, outside any namespace.
#define WEFT_EXPORT_NET(Class, name)      \
  extern "C" {                            \
  WEFT_DETAIL_NET_TABLE(Class, name, 6);  \
  WEFT_DETAIL_NET_TABLE(Class, name, 7);  \
  WEFT_DETAIL_NET_TABLE(Class, name, 8);  \
  WEFT_DETAIL_NET_TABLE(Class, name, 9);  \
  WEFT_DETAIL_NET_TABLE(Class, name, 10); \
  WEFT_DETAIL_NET_TABLE(Class, name, 11); \
  WEFT_DETAIL_NET_TABLE(Class, name, 12); \
  }                                       \
  static_assert(true)
