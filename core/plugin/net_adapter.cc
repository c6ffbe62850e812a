#include "plugin/net_adapter.h"

#include <weft/detail/two_way.h>

#include <algorithm>
#include <cstring>

#include "plugin/call.h"
#include "plugin/net_devices.h"
#include "plugin/net_versions.h"

namespace weft::plugin {
namespace {

constexpr int kMostDevices = 1024;

std::string text_of(const char* text) { return text != nullptr ? text : ""; }

// Others may have been put in the same folder.
bool is_bundled_net(const Library& library) {
  const auto is_it = [&](const char* name) { return library.path() == bundled_net(name).paths.front(); };
  return is_it("socket") || is_it("verbs") || is_it("ucx");
}

// A group's buffers, in the arrays that irecv takes.
struct NetGroup {
  explicit NetGroup(std::span<const Net::Buffer> group) {
    for (const auto& [room, memory, tag] : group) {
      data.at(count) = room.data();
      sizes[count] = std::min(room.size(), kLargestNetMessage);
      memories[count] = memory;
      tags[count++] = tag;
    }
  }

  NetTransfers transfers() {
    return {count, data.data(), sizes.data(), tags.data(), memories.data(), profiler_handles.data()};
  }

  int count = 0;
  std::array<void*, Net::kLargestGroup> data{}, memories{}, profiler_handles{};
  std::array<size_t, Net::kLargestGroup> sizes{};
  std::array<int, Net::kLargestGroup> tags{};
};

// What is the same in every version, and needs no table.
class NetBase : public Net {
 public:
  const Library& library() const final { return table_.library; }
  bool is_bundled() const final { return bundled_; }
  bool may_lose_sends_on_close() const final { return !bundled_ || name_ == "UCX"; }
  const std::string& name() const final { return name_; }
  std::span<const NetDevice> devices() const final { return devices_; }
  std::span<const int> chosen_devices() const final { return chosen_; }
  size_t largest_message() const final {
    size_t largest = kLargestNetMessage;
    for (const int device : chosen_) largest = std::min(largest, devices_[device].max_message_bytes);
    return largest;
  }

  bool can_turn_around() const final { return turn_around_ != nullptr; }
  Connection* turn_around(Connection* connection) final {
    void* opposite = nullptr;
    check("weftNetTurnAround", turn_around_(connection, &opposite));
    return static_cast<Connection*>(opposite);
  }

 protected:
  explicit NetBase(const Table& table) : table_(table), name_(table_name(table)) {}

  TableState& state() const { return table_state(table_.address); }
  void read_name() { name_ = table_name(table_); }
  void check(const char* call, ncclResult_t result) const { check_call(name_, call, result); }
  void note(const char* call, ncclResult_t result) const { note_call(name_, call, result); }

  void need(bool present, const char* slot) const {
    if (!present) fail(ncclInvalidUsage, "plugin {}: its table lacks {}", name_, slot);
  }

  void check_device_count(int count) const {
    if (count < 0 || count > kMostDevices) {
      fail(ncclInvalidUsage, "plugin {}: it claims {} devices; Weft takes 1 to {}", name_, count,
           kMostDevices);
    }
    if (count > 0) return;
    const std::string warning = log::take_plugin_warning();
    throw NoNetDevice(ncclInvalidUsage, fmt::format("plugin {}: it found no device{}{}", name_,
                                                    warning.empty() ? "" : ": ", warning));
  }

  // Links need no other property, so nonsense in the rest does no harm.
  void add_device(const auto& given, bool host_driven, size_t max_p2p_bytes) {
    const size_t device = devices_.size();
    if (device == 0 && !host_driven)
      fail(ncclInvalidUsage, "plugin {}: device 0 must be driven by a GPU", name_);
    if (max_p2p_bytes == 0 || max_p2p_bytes > NCCL_MAX_NET_SIZE_BYTES) {
      fail(ncclInvalidUsage, "plugin {}: device {} gives maxP2pBytes as {}", name_, device, max_p2p_bytes);
    }
    devices_.push_back({text_of(given.name), std::max(given.speed, 0),
                        std::min(max_p2p_bytes, kLargestNetMessage), given.ptrSupport, given.maxComms,
                        given.maxRecvs, text_of(given.pciPath), host_driven});
  }

  void choose_for(const Whereabouts& rank) { chosen_ = choose_devices(devices_, rank); }

  NetHandle blank_handle() const {
    NetHandle handle;
    name_.copy(handle.plugin.data(), handle.plugin.size());
    return handle;
  }

  // A plugin would take another's handle for its own, and could do anything with it.
  void check_maker(const NetHandle& handle) const {
    if (handle.plugin == blank_handle().plugin) return;
    const std::string_view theirs(handle.plugin.data(), strnlen(handle.plugin.data(), handle.plugin.size()));
    fail(ncclInvalidUsage, "this rank uses net plugin {} and the peer uses {}; name one in NCCL_NET", name_,
         theirs);
  }

  void check_size(const char* what, size_t bytes, size_t most) const {
    if (bytes <= most) return;
    fail(ncclInvalidUsage, "plugin {}: {} of {} bytes exceeds its limit of {}", name_, what, bytes, most);
  }

 private:
  Table table_;
  bool bundled_ = is_bundled_net(table_.library);
  weftNetTurnAround_t* turn_around_ = reinterpret_cast<weftNetTurnAround_t*>(
      bundled_ ? const_cast<void*>(table_.library.symbol("weftNetTurnAround")) : nullptr);
  std::string name_;
  std::vector<NetDevice> devices_;
  std::vector<int> chosen_;
};

template <template <typename> typename Version, typename Slots>
class Adapter final : public NetBase {
 public:
  static std::unique_ptr<Net> start(const Table& table, const NetRequest& request) {
    auto net = std::make_unique<Adapter>(table, request);
    net->check_slots();  // Past the constructor, so that a failure still finalizes.
    net->find_devices();
    net->choose_for(request.rank);
    return net;
  }

  Adapter(const Table& table, const NetRequest& request) : NetBase(table) {
    abi_.table = static_cast<const Slots*>(table.address);
    abi_.configure(request);
    if (Abi::kInitIsShared && state().started) return;
    need(slots().init, "init");
    const ncclResult_t result = abi_.init(request);
    read_name();
    check("init", result);
    state().started = true;
  }
  Adapter(const Adapter&) = delete;
  ~Adapter() override {
    const Turn turn = take_turn(abi_.table);
    note("finalize", abi_.finalize());
  }

  Listener* listen(int device, NetHandle& handle) override {
    handle = blank_handle();
    void* listener = nullptr;
    check("listen", abi_.listen(device, handle.bytes.data(), &listener));
    if (listener == nullptr) fail(ncclInternalError, "plugin {}: listen gave a null comm", name());
    if (handle.plugin != blank_handle().plugin) {
      fail(ncclInternalError, "plugin {}: listen wrote past the {} bytes of its handle", name(),
           handle.bytes.size());
    }
    return static_cast<Listener*>(listener);
  }

  Connection* connect(int device, NetHandle& handle) override {
    check_maker(handle);
    void* connection = nullptr;
    check("connect", abi_.connect(device, handle.bytes.data(), &connection));
    return static_cast<Connection*>(connection);
  }

  Connection* accept(Listener* listener) override {
    void* connection = nullptr;
    check("accept", abi_.accept(listener, &connection));
    return static_cast<Connection*>(connection);
  }

  Registration* register_memory(Connection* connection, std::span<std::byte> memory, int kind) override {
    check_size("a region", memory.size(), Abi::kLargestRegion);
    void* registration = nullptr;
    check("regMr", slots().regMr(connection, memory.data(), memory.size(), kind, &registration));
    return static_cast<Registration*>(registration);
  }

  Request* send(Connection* connection, std::span<std::byte> message, Registration* memory, int tag,
                void* profiler_handle) override {
    check_size("a message", message.size(), kLargestNetMessage);
    void* request = nullptr;
    check("isend",
          abi_.isend(connection, {message.data(), message.size(), tag, memory, profiler_handle}, &request));
    return static_cast<Request*>(request);
  }

  Request* receive(Connection* connection, std::span<std::byte> room, Registration* memory, int tag,
                   void* profiler_handle) override {
    void* data = room.data();
    size_t size = std::min(room.size(), kLargestNetMessage);
    void* registration = memory;
    return post(connection, {1, &data, &size, &tag, &registration, &profiler_handle});
  }

  bool test(Request* request) override {
    int size = 0;  // Plugins differ in what they write here.
    return test(request, &size);
  }

  Request* flush(Connection* connection, std::span<std::byte> received, Registration* memory) override {
    need(slots().iflush, "iflush");
    void* data = received.data();
    auto size = static_cast<int>(received.size());
    void* registration = memory;
    void* request = nullptr;
    check("iflush", slots().iflush(connection, 1, &data, &size, &registration, &request));
    return static_cast<Request*>(request);
  }

  int max_requests() const override { return Abi::kMaxRequests; }

  Request* receive_group(Connection* connection, std::span<const Buffer> group) override {
    NetGroup buffers(group);
    return post(connection, buffers.transfers());
  }

  bool test(Request* request, int* sizes) override {
    int done = 0;
    check("test", slots().test(request, &done, sizes));
    return done != 0;
  }

  void deregister_memory(Connection* connection, Registration* memory) noexcept override {
    note("deregMr", slots().deregMr(connection, memory));
  }
  void close_sender(Connection* connection) noexcept override {
    note("closeSend", slots().closeSend(connection));
  }
  void close_receiver(Connection* connection) noexcept override {
    note("closeRecv", slots().closeRecv(connection));
  }
  void close_listener(Listener* listener) noexcept override {
    note("closeListen", slots().closeListen(listener));
  }

 private:
  using Abi = Version<Slots>;

  const Slots& slots() const { return *abi_.table; }

  Request* post(Connection* connection, const NetTransfers& buffers) {
    void* request = nullptr;  // Anything else would let the request finish before the data is here.
    check("irecv", abi_.irecv(connection, buffers, &request));
    return static_cast<Request*>(request);
  }

  void check_slots() const {
    need(slots().devices, "devices");
    need(slots().getProperties, "getProperties");
    need(slots().listen, "listen");
    need(slots().connect, "connect");
    need(slots().accept, "accept");
    need(slots().regMr, "regMr");
    need(slots().deregMr, "deregMr");
    need(slots().isend, "isend");
    need(slots().irecv, "irecv");
    need(slots().test, "test");
    need(slots().closeSend, "closeSend");
    need(slots().closeRecv, "closeRecv");
    need(slots().closeListen, "closeListen");
  }

  void find_devices() {
    int count = 0;
    check("devices", slots().devices(&count));
    check_device_count(count);
    for (int index = 0; index < count; ++index) {
      typename Abi::Properties device{};  // Some plugins skip fields.
      check("getProperties", slots().getProperties(index, &device));
      add_device(device, Abi::is_host_driven(device), Abi::max_p2p_bytes(device));
    }
  }

  Abi abi_;
};

constexpr std::array kStarts{Adapter<NetV6, ncclNet_v6_t>::start,   Adapter<NetV7, ncclNet_v7_t>::start,
                             Adapter<NetV8, ncclNet_v8_t>::start,   Adapter<NetV9, ncclNet_v9_t>::start,
                             Adapter<NetV10, ncclNet_v10_t>::start, Adapter<NetV11, ncclNet_v11_t>::start,
                             Adapter<NetV12, ncclNet_v12_t>::start};
static_assert(kStarts.size() == kNetKind.newest - kNetKind.oldest + 1);

}  // namespace

std::unique_ptr<Net> start_net(const Table& table, const NetRequest& request) {
  return kStarts.at(table.version - kNetKind.oldest)(table, request);
}

}  // namespace weft::plugin
