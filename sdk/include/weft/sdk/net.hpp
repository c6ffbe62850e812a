// Turns one class into a net plugin of every ABI version, 6 to 12, for host memory:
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
#include <cstddef>
#include <cstring>
#include <exception>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "common.hpp"

namespace weft::sdk {

inline constexpr size_t kLargestNetMessage = size_t{1} << 30;  // The ABI reports sizes as int.

struct NetDevice {
  std::string name;
  int megabits_per_second = 10'000;
  std::string pci_path{};  // The device's folder under /sys; empty for a virtual one.
};

struct NetMessage {
  std::byte* data = nullptr;
  size_t size = 0;               // For a receive, the room.
  void* registration = nullptr;  // What register_memory returned.
};

namespace detail {
class NetEnd;
}

// A connection's unfinished sends or receives, oldest first. A message stays in place until it is finished.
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
  };

  Request& slot(size_t number) { return requests_[number % requests_.size()]; }
  const Request& slot(size_t number) const { return requests_[number % requests_.size()]; }

  std::array<Request, NCCL_NET_MAX_REQUESTS> requests_;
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

// What the host holds as a send or receive comm.
class WEFT_SDK_LOCAL NetEnd {
 public:
  explicit NetEnd(std::unique_ptr<NetConnection> connection) : connection_(std::move(connection)) {}

  static NetEnd* around(std::unique_ptr<NetConnection> connection) {
    return connection ? new NetEnd(std::move(connection)) : nullptr;
  }
  static NetEnd& at(void* comm) { return object_at<NetEnd>(comm, "connection"); }

  NetConnection& connection() { return *connection_; }

  // Null if every slot is taken.
  void* post(void* data, size_t size, void* registration) {
    NetQueue::Request& request = queue_.slot(queue_.posted_);
    if (request.end != nullptr) return nullptr;
    request = {{static_cast<std::byte*>(data), size, registration}, this};
    ++queue_.posted_;
    // Behind an unfinished request the connection is known to be stalled, and a try would be wasted.
    if (queue_.size() == 1) advance();
    return &request;
  }

  // A broken connection throws here, and only for requests that it left unfinished: a peer may close while
  // its last messages wait to be tested.
  static bool test(void* opaque, int* size) {
    auto* request = static_cast<NetQueue::Request*>(opaque);
    if (request == nullptr || request->end == nullptr) {
      throw Error(ncclInvalidArgument, "test was given a request that is not open");
    }
    NetEnd& end = *static_cast<NetEnd*>(request->end);
    if (!request->done) end.advance();
    if (!request->done) {
      if (end.failure_) std::rethrow_exception(end.failure_);
      return false;
    }
    request->end = nullptr;
    if (size != nullptr) *size = static_cast<int>(request->message.size);
    return true;
  }

 private:
  void advance() {
    try {
      if (!failure_) connection_->transfer(queue_);
    } catch (...) {
      failure_ = std::current_exception();
    }
  }

  NetQueue queue_;
  std::exception_ptr failure_;
  std::unique_ptr<NetConnection> connection_;  // Closed while the messages that it may refer to still exist.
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

  NetListener* listen(int device, void* handle_bytes) {
    const std::lock_guard lock(mutex_);
    auto handle = Handle();
    std::unique_ptr<NetListener> listener = plugin_.listen(device_at(*devices_, device), handle);
    if (!listener) throw Error(ncclInternalError, "listen returned no listener");
    std::memcpy(handle_bytes, &handle, sizeof handle);
    return listener.release();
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
    return NetEnd::around(std::move(connection));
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
      out->guid = index;
      out->ptrSupport = NCCL_PTR_HOST;
      out->speed = device.megabits_per_second;
      out->maxComms = 65536;
      out->maxRecvs = 1;
      if constexpr (requires { out->vProps; }) {
        out->vProps = {1, {index}};
        out->maxP2pBytes = out->maxCollBytes = kLargestNetMessage;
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
    return guard([&] { *receiver = NetEnd::around(object_at<NetListener>(listener, "listener").accept()); });
  }

  template <typename Size>
  static ncclResult_t register_memory(void* comm, void* data, Size size, int type, void** registration) {
    return guard([&] {
      if (type != NCCL_PTR_HOST) throw Error(ncclInvalidArgument, "this plugin takes host memory only");
      *registration =
          NetEnd::at(comm).connection().register_memory({static_cast<std::byte*>(data), bytes(size)});
    });
  }
  static ncclResult_t deregister_memory(void* comm, void* registration) {
    return guard([&] { NetEnd::at(comm).connection().deregister_memory(registration); });
  }

  template <typename Size>
  static ncclResult_t isend(void* sender, void* data, Size size, int /*tag*/, void* registration,
                            void** request) {
    return guard([&] {
      if (bytes(size) > kLargestNetMessage) {
        throw Error(ncclInvalidArgument,
                    "a message of " + std::to_string(size) + " bytes exceeds maxP2pBytes");
      }
      *request = NetEnd::at(sender).post(data, size, registration);
    });
  }
  static ncclResult_t isend(void* sender, void* data, size_t size, int tag, void* registration,
                            void* /*profiler_handle*/, void** request) {
    return isend(sender, data, size, tag, registration, request);
  }

  template <typename Size>
  static ncclResult_t irecv(void* receiver, int count, void** data, Size* sizes, int* /*tags*/,
                            void** registrations, void** request) {
    return guard([&] {
      if (count != 1)
        throw Error(ncclInvalidArgument, "a receive takes 1 buffer, not " + std::to_string(count));
      *request = NetEnd::at(receiver).post(data[0], std::min(bytes(sizes[0]), kLargestNetMessage),
                                           registrations != nullptr ? registrations[0] : nullptr);
    });
  }
  static ncclResult_t irecv(void* receiver, int count, void** data, size_t* sizes, int* tags,
                            void** registrations, void** /*profiler_handles*/, void** request) {
    return irecv(receiver, count, data, sizes, tags, registrations, request);
  }

  // Host memory needs no flush.
  static ncclResult_t iflush(void* /*receiver*/, int /*count*/, void** /*data*/, int* /*sizes*/,
                             void** /*registrations*/, void** request) {
    *request = nullptr;
    return ncclSuccess;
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
    table.deregMr = deregister_memory;
    table.isend = isend;
    table.irecv = irecv;
    table.iflush = iflush;
    table.test = test;
    table.closeSend = table.closeRecv = destroy<NetEnd>;
    table.closeListen = destroy<NetListener>;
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
