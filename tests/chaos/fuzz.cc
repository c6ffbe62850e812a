#include "chaos/fuzz.h"

#include <dlfcn.h>
#include <weft.h>
#include <weft/abi/net_v12.h>

#include <fstream>
#include <list>
#include <thread>
#include <weft/detail/tcp_meeting.hpp>

#include "bootstrap/root.h"
#include "bootstrap/usher.h"
#include "chaos/network.h"
#include "chaos/script.h"
#include "chaos/wire.h"
#include "support/device.h"

namespace weft::test::fuzz {
namespace {

using bootstrap::Application;
using bootstrap::Card;
using bootstrap::JobId;
using Kind = bootstrap::Kind;
using bootstrap::Message;
using Role = Wire::Role;

constexpr int kRanks = 3;
constexpr int kVictim = 1;  // It is called by one peer, and calls the other.
constexpr size_t kKinds = static_cast<size_t>(Kind::invitation) + 6;  // Some more than there are.
constexpr bootstrap::Secret kSecret{1};

void expect(bool holds, const char* claim) {
  if (!holds)
    fail(ncclInternalError, "expected that {}; the last error: {}", claim, ncclGetLastError(nullptr));
}

// A real rank that never blocks.
class Victim {
 public:
  explicit Victim(const ncclUniqueId& id) {
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 0;
    ncclCommInitRankConfig(&comm_, kRanks, id, kVictim, &config);
  }
  Victim(const Victim&) = delete;
  ~Victim() {
    ncclCommAbort(comm_);
    for (ncclComm_t& child : children_) ncclCommAbort(std::atomic_ref(child).load());
  }

  ncclResult_t state() const {
    ncclResult_t state = ncclInternalError;
    ncclCommGetAsyncError(comm_, &state);
    return state;
  }

  void make_a_call(Script& script) {
    std::array<int, kRanks> lost{static_cast<int>(script.below(kRanks))};
    int count = 0;
    const size_t choice = script.below(on_gpu() ? 3 : 9);  // A kernel would wait for peers that have none.
    if (choice == 0) ncclCommSplit(comm_, 0, 0, &children_.emplace_back(), nullptr);
    if (choice == 1) ncclCommShrink(comm_, lost.data(), 1, &children_.emplace_back(), nullptr, 0);
    if (choice == 2) weftCommGetLostRanks(comm_, lost.data(), kRanks, &count);
    if (choice == 3) ncclAllReduce(&value_, &value_, 1, ncclInt, ncclSum, comm_, nullptr);
    if (choice == 4) ncclRecv(&value_, 1, ncclInt, lost[0], comm_, nullptr);
    if (choice == 5) ncclSignal(lost[0], 0, 0, 0, comm_, nullptr);
    if (choice == 6) ncclCommWindowRegister(comm_, &value_, sizeof value_, &windows_.emplace_back(), 0);
    if (choice == 7) ncclCommSuspend(comm_, NCCL_SUSPEND_MEM);
    if (choice == 8) ncclCommResume(comm_);
  }

 private:
  ncclComm_t comm_ = nullptr;
  std::list<ncclComm_t> children_;
  std::list<ncclWindow_t> windows_;
  int value_ = 0;
};

void write_frame(Script& script, const Wire& wire, const Message& message) {
  const std::string frame = Wire::frame(script.damaged(message));
  wire.write(script.one_in(8) ? script.damaged(frame) : frame);
}

void fuzz_ids(Script& script) {
  constexpr std::array kAddresses{"127.0.0.1:7", "[::1]:7", "[fe80::1%lo]:65535", "localhost:7"};
  if (script.one_in(2))
    setenv("NCCL_COMM_ID", script.damaged(std::string(kAddresses[script.below(4)])).c_str(), 1);
  ncclUniqueId id = JobId{bootstrap::SocketAddress::loopback().with_port(7), kSecret}.encode();
  if (script.one_in(2)) id = {};
  const Victim victim(script.damaged(id));
  unsetenv("NCCL_COMM_ID");
}

void fuzz_root(Script& script) {
  ncclUniqueId unique{};
  expect(ncclGetUniqueId(&unique) == ncclSuccess, "a root starts");
  const JobId id = JobId::decode(unique);
  std::list<Wire> callers;
  for (int32_t rank = 0; rank < kRanks; ++rank) {
    const Wire& wire = callers.emplace_back(Wire::to(id.root));
    if (script.one_in(6)) {
      wire.write(script.damaged(Wire::opening(id.secret) + std::string(64, '\0')));
    } else if (wire.shake_hands(Role::dialer, id.secret)) {
      Application application{rank, kRanks, 1000, "terms", Card().encode(), script.one_in(2)};
      if (script.one_in(8)) application.problem.emplace(ncclSystemError, "a problem");
      write_frame(script, wire, application.encode());
    }
  }
  for (const Wire& wire : callers) {
    const auto rank = static_cast<int32_t>(script.below(kRanks));
    if (script.one_in(8)) write_frame(script, wire, Message(Kind::moved, script.one_in(2)));
    if (script.one_in(8)) write_frame(script, wire, Message(Kind::follower_lost, rank, std::string("why")));
    if (script.one_in(2))
      write_frame(script, wire, Message(Kind::ready, script.one_in(2), rank, 'e', std::string("why")));
  }
  for (const Wire& wire : callers) wire.finish();
  // Ends the root, if it still waits.
  std::array<ncclUniqueId, 2> ids{JobId{bootstrap::SocketAddress::loopback(), kSecret}.encode(), unique};
  ncclComm_t comm = nullptr;
  expect(ncclCommInitRankScalable(&comm, 2, 0, 2, ids.data(), nullptr) != ncclSuccess, "port 0 has no root");
}

// Plays the root and both peers of a victim.
class Surroundings {
 public:
  explicit Surroundings(Script& script) : script_(script) {
    expect(root_.shake_hands(Role::acceptor, kSecret), "the victim calls its root");
    auto join = root_.receive();
    expect(join.has_value(), "the victim applies");
    application_ = Application::decode(*join);
    expect(!application_.problem, application_.problem ? application_.problem->what() : "");
  }

  void fuzz_rendezvous() {
    for (int i = 0; i < 3 && !script_.has_ended(); ++i) {
      constexpr std::array kOthers{Kind::ready, Kind::failure, Kind::referral};
      const size_t choice = script_.below(2 + kOthers.size());
      write_frame(script_, root_, choice < 2 ? roster(choice == 0) : sample(kOthers[choice - 2]));
    }
    root_.finish();
  }

  void fuzz_mesh() {
    if (!connect()) return;
    for (int i = 0; i < 12 && !script_.has_ended(); ++i) {
      const Wire& peer = peers_[script_.below(peers_.size())];
      const size_t choice = script_.below(8);
      if (choice == 7) victim_.make_a_call(script_);
      if (choice >= 5) listen_to(peer);
      if (choice < 5) say(peer, static_cast<Kind>(script_.below(kKinds)));
    }
    if (script_.one_in(2)) listen_to(peers_.front());
    for (const Wire& peer : peers_) peer.finish();
  }

 private:
  Message roster(bool is_last) {
    const Card own = Card::decode(application_.card);
    Message message(Kind::roster, is_last, kSecret);
    for (int rank = 0; rank < kRanks; ++rank) {
      Card card = own;
      if (rank != kVictim) {
        card.address = door_.address;
        card.local_name = own.local_name + 1;
        card.shares_memory = !script_.one_in(4);
        card.gpu.process += script_.below(2);
      }
      if (script_.one_in(16)) card.gpu = script_.damaged(card.gpu);
      message.put(script_.one_in(16) ? script_.damaged(card.encode()) : card.encode());
    }
    return message;
  }

  bool connect() {
    const uint64_t name = Card::decode(application_.card).local_name;
    const Fd local = bootstrap::listen_local(name + 1);
    root_.send(roster(!application_.starts_plugins));
    if (application_.starts_plugins) {
      if (!await([&] { return root_.has_more_within(1); })) return false;
      auto report = root_.receive();
      if (!report || report->take<bool>()) return false;
      root_.send(Message(Kind::ready));
    }
    if (!await([&] { return Wire::is_readable(local, 1); })) return false;
    peers_.emplace_back(bootstrap::dial_local(name));
    peers_.emplace_back(bootstrap::accept_from(local.get()));
    if (!peers_[0].shake_hands(Role::dialer, kSecret) || !peers_[1].shake_hands(Role::acceptor, kSecret))
      return false;
    peers_[0].send(Message(Kind::hello, 0));
    peers_[1].send(Message(Kind::hello, 2));
    await([] { return std::this_thread::yield(), false; });
    return victim_.state() == ncclSuccess;
  }

  // A damaged card may send the victim elsewhere, to wait in vain.
  bool await(const auto& condition) const {
    const Clock::time_point limit = Clock::now() + std::chrono::milliseconds(300);
    while (!condition()) {
      if (victim_.state() != ncclInProgress || Clock::now() > limit) return false;
    }
    return true;
  }

  // What the victim says is the best sample of its kind, whichever kinds there may be.
  void listen_to(const Wire& peer) {
    for (int patience = 1; peer.has_more_within(patience); patience = 0) {
      const auto message = peer.receive();
      if (!message) return;
      heard_[message->kind()] = message->body();
    }
  }

  Message sample(Kind kind) {
    if (heard_.contains(kind) && !script_.one_in(4)) return Message::received(kind, heard_[kind]);
    const ncclUniqueId id = JobId{door_.address, kSecret, false, 0, kRanks}.encode();
    const std::vector<int32_t> ranks{script_.damaged(kVictim), 2};
    const bootstrap::Excluded excluded(script_.below(2), 0);  // Without rank 0, the victim is the top.
    const bootstrap::Usher::Wish wish{1, 0, 0, 1};
    const auto code = static_cast<uint8_t>(ncclRemoteError);
    switch (kind) {
      case Kind::failure:
        return Message(kind, code, std::string("why"), true, ranks);
      case Kind::referral:
        return Message(kind, 0, door_.address.port(), 1, application_.card);
      case Kind::place_wanted:
        return Message(kind, excluded, 2, wish, id);
      case Kind::place:
        return Message(kind, excluded, std::vector(kRanks, wish), std::vector{id});
      case Kind::place_refused:
        return Message(kind, excluded,
                       std::vector(script_.below(2), std::array<uint64_t, 2>{kVictim, wish.ticket}), ranks,
                       code, std::string("why"));
      case Kind::member_gone:
        return Message(kind, kSecret, 2, code, std::string("why"));
      case Kind::invitation:
        return Message(kind, id);
      case Kind::assembled:
        return Message(kind, std::vector<uint64_t>(kRanks, sizeof(int)));
      case Kind::region_offer:
        return Message(kind, uint64_t{1}, uint64_t{4096}, id);
      default:  // Zeros are a good value of nearly every field.
        return Message::received(kind, std::string(256, '\0'));
    }
  }

  void say(const Wire& peer, Kind kind) {
    std::vector<Fd> memory(3 - script_.below(4) * script_.one_in(2));
    for (Fd& one : memory) one = make_shareable_memory("fuzz", script_.one_in(16) ? 1 : 16 << 20);
    const std::string frame = Wire::frame(script_.damaged(sample(kind)), memory.size());
    peer.write(script_.one_in(32) ? script_.damaged(frame) : frame, memory);
  }

  Script& script_;
  Door door_;
  Victim victim_{JobId{door_.address, kSecret}.encode()};
  Wire root_ = door_.accept();
  Application application_;
  std::vector<Wire> peers_;
  std::map<Kind, std::string> heard_;
};

void ignore(ncclDebugLogLevel /*level*/, unsigned long /*subsystems*/, const char* /*file*/, int /*line*/,
            const char* /*format*/, ...) {}

void fuzz_socket_plugin(Script& script) {
  static const auto* const net =
      static_cast<ncclNet_v12_t*>(dlsym(dlopen(SOCKET_PLUGIN, RTLD_NOW), "ncclNetPlugin_v12"));
  ncclNetCommConfig_v12_t config{NCCL_NET_TRAFFIC_CLASS_UNDEF};
  ncclNetDeviceHandle_v12_t* offload = nullptr;
  void *context = nullptr, *listener = nullptr, *receiver = nullptr, *sender = nullptr;
  struct {
    tcp::Handle used;
    std::array<char, NCCL_NET_HANDLE_MAXSIZE - sizeof(tcp::Handle)> rest{};
  } handle;
  expect(net->init(&context, 1, &config, ignore, nullptr) == ncclSuccess &&
             net->listen(context, 0, &handle, &listener) == ncclSuccess,
         "the plugin listens");

  const std::string token = Message({}, handle.used.token).body();
  const std::string said = script.damaged(token + Message({}, uint64_t{4}, 1, uint64_t{0}).body());
  Wire::to(handle.used.address).write(said);
  for (int i = 0; receiver == nullptr && (i < 3 || said.starts_with(token)); ++i)
    expect(net->accept(listener, &receiver, &offload) == ncclSuccess, "no caller fails the listener");
  expect((receiver != nullptr) == said.starts_with(token), "only the token lets a caller in");
  for (ncclResult_t result = ncclSuccess; receiver != nullptr && result == ncclSuccess;) {
    std::vector<char> room(8);
    void *data = room.data(), *none = nullptr, *request = nullptr;
    size_t size = room.size();
    int tag = 0;
    result = net->irecv(receiver, 1, &data, &size, &tag, &none, &none, &request);
    for (int done = 0; done == 0 && result == ncclSuccess;) result = net->test(request, &done, nullptr);
  }

  handle.used = script.damaged(handle.used);
  net->connect(context, 0, &handle, &sender, &offload);
  if (sender != nullptr) net->closeSend(sender);
  if (receiver != nullptr) net->closeRecv(receiver);
  net->closeListen(listener);
  net->finalize(context);
}

}  // namespace

void prepare() {
  enter_empty_machine();
  std::ofstream("/proc/sys/net/ipv4/tcp_max_tw_buckets") << 0;  // Or the ports would run out.
  setenv("NCCL_CONF_FILE", "/dev/null", 1);
  setenv("WEFT_SYSTEM_CONF_DIR", "/nonexistent", 1);
  setenv("NCCL_SOCKET_IFNAME", "lo", 1);
  setenv("NCCL_BUFFSIZE", "16K", 1);
  setenv("NCCL_DEBUG_FILE", "/dev/null", 1);
  use_device(device_in_use());
  set_device(device_of_rank(0));
}

void try_input(std::span<const uint8_t> input) {
  Script script(input);
  const size_t target = script.below(8);
  if (target == 0) fuzz_ids(script);
  if (target == 1) fuzz_root(script);
  if (target == 2) fuzz_socket_plugin(script);
  if (target == 3) Surroundings(script).fuzz_rendezvous();
  if (target > 3) Surroundings(script).fuzz_mesh();
}

}  // namespace weft::test::fuzz
