#include <weft/abi/net_v12.h>

#include <algorithm>

#include "base/error.h"
#include "base/log.h"
#include "plugin/call.h"
#include "plugin/net_abi.h"

namespace weft::plugin {
namespace {

// Plugins are tested up to NCCL's largest chunk, and `test` gives sizes as int.
constexpr size_t kLargestMessage = size_t{1} << 30;

std::string text_of(const char* text) { return text != nullptr ? text : ""; }

std::string table_name(const void* table) { return text_of(static_cast<const ncclNet_v12_t*>(table)->name); }

ncclResult_t ignore_profiler_event(void** /*event*/, int /*type*/, void* /*parent*/, int64_t /*plugin*/,
                                   void* /*data*/) {
  return ncclSuccess;
}

// A successful init, and the finalize that it is owed.
class Context {
 public:
  Context(const ncclNet_v12_t& table, const NetRequest& request)
      : table_(table), config_{request.traffic_class} {
    if (table.init == nullptr) fail(ncclInvalidUsage, "plugin {}: its table lacks init", table_name(&table));
    const std::lock_guard lock(table_state(&table).mutex);
    const ncclResult_t result =
        table.init(&context_, request.communicator_id, &config_, log::from_plugin,
                   request.profiler != nullptr ? request.profiler : ignore_profiler_event);
    check_call(table_name(&table), "init", result);
  }
  Context(const Context&) = delete;
  ~Context() {
    if (table_.finalize == nullptr) return;
    const std::lock_guard lock(table_state(&table_).mutex);
    note_call(table_name(&table_), "finalize", table_.finalize(context_));
  }

  void* get() const { return context_; }

 private:
  const ncclNet_v12_t& table_;
  ncclNetCommConfig_v12_t config_;  // The plugin may keep its address.
  void* context_ = nullptr;
};

class NetV12 final : public Net {
 public:
  // Some plugins fill in their table, name included, only during init.
  NetV12(Library library, const ncclNet_v12_t& table, const NetRequest& request)
      : library_(std::move(library)), table_(table), context_(table, request), name_(table_name(&table)) {
    check_table();
    int count = 0;
    check("devices", table_.devices(&count));
    if (count <= 0) {
      const std::string warning = log::take_plugin_warning();
      fail(ncclInvalidUsage, "plugin {}: it found no device{}{}", name_, warning.empty() ? "" : ": ",
           warning);
    }
    for (int device = 0; device < count; ++device) devices_.push_back(describe(device));
  }

  const Library& library() const override { return library_; }
  const std::string& name() const override { return name_; }
  std::span<const NetDevice> devices() const override { return devices_; }

  Listener* listen(int device, NetHandle& handle) override {
    static_assert(sizeof handle == NCCL_NET_HANDLE_MAXSIZE);
    handle = {};
    void* listener = nullptr;
    check("listen", table_.listen(context_.get(), device, handle.data(), &listener));
    return static_cast<Listener*>(listener);
  }

  Connection* connect(int device, NetHandle& handle) override {
    void* connection = nullptr;
    ncclNetDeviceHandle_v12_t* offload = nullptr;
    check("connect", table_.connect(context_.get(), device, handle.data(), &connection, &offload));
    return static_cast<Connection*>(connection);
  }

  Connection* accept(Listener* listener) override {
    void* connection = nullptr;
    ncclNetDeviceHandle_v12_t* offload = nullptr;
    check("accept", table_.accept(listener, &connection, &offload));
    return static_cast<Connection*>(connection);
  }

  Registration* register_memory(Connection* connection, std::span<std::byte> memory) override {
    void* registration = nullptr;
    check("regMr", table_.regMr(connection, memory.data(), memory.size(), NCCL_PTR_HOST, &registration));
    return static_cast<Registration*>(registration);
  }

  Request* send(Connection* connection, std::span<std::byte> message, Registration* memory, int tag,
                void* profiler_handle) override {
    void* request = nullptr;
    check("isend",
          table_.isend(connection, message.data(), message.size(), tag, memory, profiler_handle, &request));
    return static_cast<Request*>(request);
  }

  Request* receive(Connection* connection, std::span<std::byte> room, Registration* memory, int tag,
                   void* profiler_handle) override {
    void* data = room.data();
    size_t size = room.size();
    void* registration = memory;
    void* request = nullptr;
    check("irecv",
          table_.irecv(connection, 1, &data, &size, &tag, &registration, &profiler_handle, &request));
    return static_cast<Request*>(request);
  }

  bool test(Request* request) override {
    int done = 0;
    int size = 0;  // Plugins differ in what they write here.
    check("test", table_.test(request, &done, &size));
    return done != 0;
  }

  void deregister_memory(Connection* connection, Registration* memory) noexcept override {
    note_call(name_, "deregMr", table_.deregMr(connection, memory));
  }
  void close_sender(Connection* connection) noexcept override {
    note_call(name_, "closeSend", table_.closeSend(connection));
  }
  void close_receiver(Connection* connection) noexcept override {
    note_call(name_, "closeRecv", table_.closeRecv(connection));
  }
  void close_listener(Listener* listener) noexcept override {
    note_call(name_, "closeListen", table_.closeListen(listener));
  }

 private:
  void check(const char* call, ncclResult_t result) const { check_call(name_, call, result); }

  void check_table() const {
    const auto need = [&](auto* function, const char* slot) {
      if (function == nullptr) fail(ncclInvalidUsage, "plugin {}: its table lacks {}", name_, slot);
    };
    need(table_.devices, "devices");
    need(table_.getProperties, "getProperties");
    need(table_.listen, "listen");
    need(table_.connect, "connect");
    need(table_.accept, "accept");
    need(table_.regMr, "regMr");
    need(table_.deregMr, "deregMr");
    need(table_.isend, "isend");
    need(table_.irecv, "irecv");
    need(table_.test, "test");
    need(table_.closeSend, "closeSend");
    need(table_.closeRecv, "closeRecv");
    need(table_.closeListen, "closeListen");
  }

  NetDevice describe(int device) const {
    ncclNetProperties_v12_t properties{};
    check("getProperties", table_.getProperties(device, &properties));
    if (properties.netDeviceType != NCCL_NET_DEVICE_HOST) {
      fail(ncclInvalidUsage, "plugin {}: device {} must be driven by a GPU", name_, device);
    }
    if (properties.maxP2pBytes == 0 || properties.maxP2pBytes > NCCL_MAX_NET_SIZE_BYTES) {
      fail(ncclInvalidUsage, "plugin {}: device {} gives maxP2pBytes as {}", name_, device,
           properties.maxP2pBytes);
    }
    return {text_of(properties.name), properties.speed, std::min(properties.maxP2pBytes, kLargestMessage)};
  }

  Library library_;
  const ncclNet_v12_t& table_;
  Context context_;
  std::string name_;
  std::vector<NetDevice> devices_;
};

std::unique_ptr<Net> start(const Library& library, const void* table, const NetRequest& request) {
  return std::make_unique<NetV12>(library, *static_cast<const ncclNet_v12_t*>(table), request);
}

}  // namespace

const NetAbi kNetAbiV12{12, table_name, start};

}  // namespace weft::plugin
