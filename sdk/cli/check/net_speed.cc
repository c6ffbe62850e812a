#include "check/net_speed.h"

#include <algorithm>

#include "check/traffic.h"

namespace weft::cli::conformance {
namespace {

constexpr std::chrono::milliseconds kTimePerFigure{50};
constexpr size_t kFewestRounds = 3;
constexpr size_t kWordBytes = 8;

class Stopwatch {
 public:
  Stopwatch(NetTrial& net, Duplex& duplex) : net_(net), duplex_(duplex) {}

  // Seconds for a word and the burst to reach rank 1, and a word to come back. Only rank 0 gets an answer.
  double time_round(const Traffic& burst) {
    if (net_.trial().rank() != 0) {
      while (receive_word()) {
        if (!burst.sizes.empty()) run(Inflow(net_, duplex_.in, burst));
        send_word(true);
      }
      return 0;
    }
    std::vector<Clock::duration> rounds;
    for (const auto end = Clock::now() + kTimePerFigure;
         rounds.size() < kFewestRounds || Clock::now() < end;) {
      const auto start = Clock::now();
      send_word(true);
      if (!burst.sizes.empty()) run(Outflow(net_, duplex_.out, burst));
      receive_word();
      rounds.push_back(Clock::now() - start);
    }
    send_word(false);
    std::sort(rounds.begin(), rounds.end());
    return std::chrono::duration<double>(rounds[rounds.size() / 2]).count();
  }

 private:
  template <typename Flow>
  static void run(Flow flow) {
    while (!flow.advance()) {
      poll_until([&, before = flow.finished()] { return flow.advance() || flow.finished() > before; });
    }
  }

  template <typename Post>
  void transfer(Post post) {
    net_.trial().doing("passing a word back and forth");
    plugin::Net::Request* request = nullptr;
    poll_until([&] { return (request = post()) != nullptr; });
    poll_until([&] { return net_.net().test(request); });
  }

  void send_word(bool go_on) {
    const End& out = duplex_.out;
    out.bytes()[0] = static_cast<std::byte>(go_on);
    transfer(
        [&] { return net_.net().send(out.connection, out.bytes().first(kWordBytes), out.registration, 0); });
  }

  bool receive_word() {
    const End& in = duplex_.in;
    transfer(
        [&] { return net_.net().receive(in.connection, in.bytes().first(kWordBytes), in.registration, 0); });
    return in.bytes()[0] != std::byte{};
  }

  NetTrial& net_;
  Duplex& duplex_;
};

}  // namespace

void measure_speed(NetTrial& net) {
  const size_t bytes = std::min(size_t{512} << 10, net.device().max_message_bytes);
  const Traffic burst{.sizes = std::vector(32, bytes), .depth = 8, .checked = false};
  Stopwatch stopwatch(net, net.connect(burst.memory_bytes()));
  const double microseconds = stopwatch.time_round({}) / 2 * 1e6;
  const double seconds = stopwatch.time_round(burst);
  if (net.trial().rank() != 0) return;
  const double gigabytes_per_second = bytes * burst.sizes.size() / seconds / 1e9;
  net.trial().measured("latency_us", microseconds);
  net.trial().measured("bandwidth_gb_per_s", gigabytes_per_second);
  net.trial().saw(
      fmt::format("Latency {:.1f} us for {} bytes one way; bandwidth {:.2f} GB/s in messages of {} KiB",
                  microseconds, kWordBytes, gigabytes_per_second, bytes >> 10));
}

}  // namespace weft::cli::conformance
