// What stands behind the net ABI's contexts, listeners and connections.
#pragma once

#include <algorithm>
#include <cstring>
#include <exception>
#include <mutex>
#include <weft/sdk/net_connection.hpp>

namespace weft::sdk::detail {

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

}  // namespace weft::sdk::detail
