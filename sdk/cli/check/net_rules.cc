#include <algorithm>

#include "check/common_rules.h"
#include "check/net_speed.h"
#include "check/traffic.h"

namespace weft::cli::conformance {
namespace {

constexpr size_t kSafeDepth = 8;  // What NCCL and Weft keep open on a connection.

std::vector<size_t> within_limit(const NetTrial& net, std::vector<size_t> sizes) {
  for (size_t& size : sizes) size = std::min(size, net.device().max_message_bytes);
  return sizes;
}

// Short and long in turn, since plugins often take them by different routes.
std::vector<size_t> mixed_sizes(const NetTrial& net, size_t count, size_t longest) {
  std::vector<size_t> sizes(count);
  for (size_t i = 0; i < count; ++i) sizes[i] = i % 3 == 0 ? longest - i % 64 : 8 + i * 37 % 1000;
  return within_limit(net, sizes);
}

Traffic with_room_to_spare(Traffic traffic) {
  traffic.room = *std::max_element(traffic.sizes.begin(), traffic.sizes.end());
  return traffic;
}

Depths connect_and_exchange(NetTrial& net, const Traffic& traffic) {
  return exchange(net, net.connect(traffic.memory_bytes()), traffic);
}

void start_up(NetTrial& net) {
  net.trial().name_table(net.net().name());  // Some plugins change it in init.
  const size_t count = net.net().devices().size();
  net.trial().saw(fmt::format("It starts with {} device{}; the rules use {}", count, count == 1 ? "" : "s",
                              net.device().name));
}

void check_properties(NetTrial& net) {
  require(!net.net().name().empty(), "the table has no name");
  int index = 0;
  for (const plugin::NetDevice& device : net.net().devices()) {
    require(!device.name.empty(), "device {} has no name", index);
    require((device.memory_kinds & NCCL_PTR_HOST) != 0, "device {} lacks NCCL_PTR_HOST in ptrSupport", index);
    require(device.max_grouped_receives > 0, "device {} gives maxRecvs as {}", index,
            device.max_grouped_receives);
    require(device.max_connections > 0, "device {} gives maxComms as {}", index, device.max_connections);
    ++index;
  }
}

void open_and_close(NetTrial& net) { net.connect(4096); }

void accept_early(NetTrial& net) {
  Trial& trial = net.trial();
  net.connect(4096, [&](plugin::Net::Listener* listener) {
    if (trial.rank() != 0) {
      const auto patience = std::min<Clock::duration>(trial.time_limit() / 2, std::chrono::seconds(3));
      return require(trial.hear_until(Clock::now() + patience).has_value(),
                     "accept waits for the peer to connect");
    }
    trial.doing("calling accept");
    require(net.net().accept(listener) == nullptr,
            "accept gave a connection before the peer began to connect");
    trial.tell();
  });
}

void move_all_sizes(NetTrial& net) {
  connect_and_exchange(net, {within_limit(net, {8, 1, 63, 1000, 4096, 65'537, 1'000'003, kLongestMessage})});
}

void move_nothing(NetTrial& net) {
  Traffic traffic{.sizes = std::vector<size_t>(60), .depth = kSafeDepth};
  for (size_t i = 1; i < traffic.sizes.size(); i += 3) traffic.sizes[i] = 100;
  connect_and_exchange(net, traffic);
}

void receive_with_room(NetTrial& net) {
  connect_and_exchange(net, with_room_to_spare({within_limit(net, {8, 1000, 70'000, 1, 300'000})}));
}

void report_sizes(NetTrial& net) {
  Duplex& duplex = net.connect(1 << 20);
  exchange(net, duplex,
           with_room_to_spare({.sizes = within_limit(net, {8, 70'000, 300'000}), .wants_sizes = true}));

  plugin::Net::Request* send = nullptr;
  plugin::Net::Request* receive = nullptr;
  bool sent = false;
  bool received = false;
  net.trial().doing("calling test with null for the sizes");
  poll_until([&, &out = duplex.out, &in = duplex.in] {
    if (receive == nullptr)
      receive = net.net().receive(in.connection, in.bytes().first(8), in.registration, 0);
    if (send == nullptr) send = net.net().send(out.connection, out.bytes().first(8), out.registration, 0);
    received = received || (receive != nullptr && net.net().test(receive, nullptr));
    sent = sent || (send != nullptr && net.net().test(send, nullptr));
    return sent && received;
  });
}

void keep_order(NetTrial& net) {
  connect_and_exchange(net, with_room_to_spare({mixed_sizes(net, 12 * kSafeDepth, 150'000), kSafeDepth}));
}

size_t group_size(const NetTrial& net) {
  return std::clamp(net.device().max_grouped_receives, 1, plugin::Net::kLargestGroup);
}

void group_receives(NetTrial& net) {
  const size_t group = group_size(net);
  if (group == 1) return net.trial().cannot_try("maxRecvs is 1");
  connect_and_exchange(net, with_room_to_spare({mixed_sizes(net, 12 * group, 70'000), 4, group}));
}

void fill_to_the_limit(NetTrial& net) {
  const size_t depth = net.net().max_requests();
  const size_t group = group_size(net);
  const Depths seen = connect_and_exchange(net, {mixed_sizes(net, 3 * depth * group, 10'000), depth, group});
  net.trial().saw(fmt::format("It takes the limit of {} requests; {} receives and {} sends were open at once",
                              depth, seen.receives, seen.sends));
}

void use_many_connections(NetTrial& net) {
  const Traffic traffic{mixed_sizes(net, 2 * kSafeDepth, 70'000), kSafeDepth / 2};
  std::array<Duplex*, kThreads> duplexes{};
  for (Duplex*& duplex : duplexes) duplex = &net.connect(traffic.memory_bytes());
  on_threads(net.trial(), [&](int i) { exchange(net, *duplexes[i], traffic); });
}

void outlive_another_context(Trial& trial) {
  std::optional<NetTrial> other(trial);
  trial.attempt([&] {
    const Traffic traffic{within_limit(*other, {1000, 8})};
    connect_and_exchange(*other, traffic);
    with_net(trial, [&](NetTrial& net) {
      Duplex& duplex = net.connect(traffic.memory_bytes());
      other.reset();
      exchange(net, duplex, traffic);
    });
  });
}

void repeat_life_cycle(Trial& trial) {
  require_no_leak(trial, [&] {
    with_net(trial, [](NetTrial& net) { connect_and_exchange(net, {within_limit(net, {8, 70'000})}); });
  });
}

template <typename Flow>
void advance_until_error(Flow& flow, bool& error) {
  try {
    if (!error) flow.advance();
  } catch (const Error&) {
    error = true;
  }
}

void receive_too_little(NetTrial& net) {
  const Traffic sent{within_limit(net, {1000})};
  const Traffic received{.sizes = sent.sizes, .room = sent.sizes[0] / 2};
  Duplex& duplex = net.connect(sent.memory_bytes());
  Trial& trial = net.trial();
  bool error = false;
  // Either end may be the one that refuses, and tells the other.
  if (trial.rank() == 0) {
    Outflow out(net, duplex.out, sent);
    poll_until([&] {
      advance_until_error(out, error);
      return error || trial.hear_until({});
    });
  } else {
    Inflow in(net, duplex.in, received);
    poll_until([&] {
      advance_until_error(in, error);
      require(in.finished() == 0, "a receive of {} bytes succeeded for a send of {}", received.room,
              sent.sizes[0]);
      return error || trial.hear_until({});
    });
    in.check_surroundings(0);
  }
  trial.tell();
  trial.conclude();
}

void survive_peer(Trial& trial) {
  NetTrial net(trial);
  trial.attempt([&] {
    const Traffic traffic{within_limit(net, std::vector<size_t>(100, 70'000)), kSafeDepth};
    Duplex& duplex = net.connect(traffic.memory_bytes());
    exchange(net, duplex, {{8}});
    net.lose_rank_1();

    const Traffic awaited{.sizes = {8}, .checked = false};
    Outflow out(net, duplex.out, traffic);
    Inflow in(net, duplex.in, awaited);
    bool send_error = false;
    bool receive_error = false;
    poll_until([&, end = Clock::now() + std::chrono::milliseconds(100)] {
      advance_until_error(out, send_error);
      advance_until_error(in, receive_error);
      require(in.finished() == 0, "a receive succeeded although the peer died without sending");
      return (send_error && receive_error) || Clock::now() > end;
    });
    // A host has other ways to learn of the death, so silence is allowed.
    trial.saw(fmt::format("It survives a peer's death; sends {} and receives {}",
                          send_error ? "fail" : "are silent", receive_error ? "fail" : "are silent"));
  });
}

void use_gpu_memory(NetTrial& net) {
  const bool offered = (net.device().memory_kinds & (NCCL_PTR_CUDA | NCCL_PTR_DMABUF)) != 0;
  net.trial().cannot_try(offered ? "weft check uses no GPU" : "the device takes only host memory");
}

template <void (*body)(NetTrial&)>
void in_context(Trial& trial) {
  with_net(trial, body);
}

}  // namespace

Suite net_suite() {
  constexpr int kTwo = kTwoProcesses;
  return {
      plugin::kNetKind,
      "NCCL_NET_PLUGIN",
      {
          {"init", kWeft, "", kTwo, in_context<start_up>, "It starts, with a full table and a usable device"},
          {"properties", kContract, "init", kOneProcess, in_context<check_properties>,
           "Devices have names and limits, and take host memory"},
          {"connect", kBoth, "init", kTwo, in_context<open_and_close>,
           "Connections open, register memory and close"},
          {"early-accept", kContract, "connect", kTwo, in_context<accept_early>,
           "accept returns while the peer has yet to connect"},
          {"transfer", kBoth, "connect", kTwo, in_context<move_all_sizes>,
           "Messages of 1 byte to 4 MiB arrive intact, and touch nothing else"},
          {"zero-bytes", kContract, "transfer", kTwo, in_context<move_nothing>,
           "An empty message uses up one receive"},
          {"large-receive", kBoth, "transfer", kTwo, in_context<receive_with_room>,
           "A receive may be larger than its send"},
          {"small-receive", kContract, "transfer", kTwo | kSpendsThem, in_context<receive_too_little>,
           "A receive that is smaller than its send is an error"},
          {"sizes", kContract, "large-receive", kTwo, in_context<report_sizes>,
           "test gives the size that arrived, and takes null for it"},
          {"order", kBoth, "large-receive", kTwo, in_context<keep_order>,
           "With 8 requests open, sends meet receives in order"},
          {"groups", kContract, "order", kTwo, in_context<group_receives>,
           "Tags pick the buffers of a grouped receive"},
          {"depth", kContract, "order", kTwo, in_context<fill_to_the_limit>,
           "A connection takes as many requests as this version allows"},
          {"concurrency", kBoth, "order", kTwo, in_context<use_many_connections>,
           "Four threads use eight connections at once"},
          {"contexts", kBoth, "transfer", kTwo, outlive_another_context,
           "A communicator's connections outlive another's finalize"},
          {"speed", kWeft, "order", kTwo, in_context<measure_speed>, "Latency and bandwidth can be measured"},
          {"leaks", kContract, "transfer", kTwo, repeat_life_cycle,
           "From init to finalize, no descriptor, thread or memory is left behind"},
          {"peer-death", kContract, "order", kTwo | kSpendsThem, survive_peer,
           "After a peer's death no call crashes, blocks or invents a message"},
          {"gpu-memory", kContract, "init", kOneProcess, in_context<use_gpu_memory>,
           "GPU memory is registered, moved and flushed"},
          job_rule("order"),
      }};
}

}  // namespace weft::cli::conformance
