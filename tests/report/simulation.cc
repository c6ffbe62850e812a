#include "report/simulation.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>

namespace weft::test {
namespace {

constexpr int64_t kBoot = 1'700'000'000 * kSecond;
constexpr int kPid = 7;  // The same everywhere, as in containers.

}  // namespace

std::string Simulation::file_of(int rank, int run) { return fmt::format("trace-{}-{}.json", run, rank); }

Simulation::Simulation(const std::filesystem::path& folder, const Options& options)
    : options_(options), random_(options.run) {
  std::filesystem::create_directories(folder);
  for (const Machine& machine : options.machines) {
    const std::filesystem::path path = folder / file_of(ranks_.size(), options.run);
    ranks_.push_back({machine, std::ofstream(path), options.run * 3600 * kSecond});
    ranks_.back().file << fmt::format(
        R"({{"otherData":{{"format":"weft-trace","version":1,"host":"{0}","pid":{1},"clock":"boot of {0}",)"
        R"("epoch_ns":"{2}"}},"displayTimeUnit":"ns","traceEvents":[)"
        "\n"
        R"({{"ph":"M","name":"process_name","pid":{1},"args":{{"name":"{0}:{1}"}}}})"
        "\n",
        machine.name, kPid, kBoot + machine.ahead);
  }
  std::vector<int> all(ranks_.size());
  std::iota(all.begin(), all.end(), 0);
  split("world", all);
}

Simulation::~Simulation() {
  for (Rank& rank : ranks_) rank.file << "]}\n";
}

double Simulation::stamp(int rank, int64_t time) const {
  const auto since_start = static_cast<double>(time - options_.run * 3600 * kSecond);
  return (static_cast<double>(time) + ranks_[rank].machine.drift * since_start) / kMicrosecond;
}

int Simulation::split(const std::string& name, const std::vector<int>& members) {
  const int number = communicators_.size();
  communicators_.push_back(members);
  for (size_t place = 0; place < members.size(); ++place) {
    Rank& rank = ranks_[members[place]];
    rank.file << fmt::format(
        R"(,{{"ph":"i","s":"p","cat":"communicator","name":"communicator","pid":{},"tid":0,"ts":{:.3f},)"
        R"("args":{{"handle":{},"comm":"{}","rank":{},"instance":"{:#018x}","ranks":{}{}}}}})"
        "\n",
        kPid, stamp(members[place], rank.now), number + 1, name, place, options_.run << 16 | number,
        members.size(),
        options_.under_nccl ? "" : fmt::format(R"(,"device":-1,"members":[{}])", fmt::join(members, ",")));
  }
  return number;
}

void Simulation::compute(int64_t time) {
  for (Rank& rank : ranks_) rank.now += time + chance();
}

// As in real traces, communicators can have ids in common.
std::string Simulation::identify(int communicator, const std::string& kind, int from, int to) {
  const uint64_t count = counts_[{communicator, options_.under_nccl ? kind : "", from, to}]++;
  if (options_.under_nccl) return fmt::format(R"("nth":{})", count);
  const uint64_t id = ((count + 1) << 24 | from << 12 | to) * 0x9e3779b97f4a7c15;
  return fmt::format(R"("id":"{:#018x}","seq":{})", id, count);
}

void Simulation::end_call(int rank, int communicator, const std::string& name, int64_t bytes,
                          int64_t last_arrival, const std::string& arguments) {
  const int64_t began = ranks_[rank].now;
  const int64_t ended = ranks_[rank].now = last_arrival + kLatency + bytes + chance();
  const auto slice = [&](std::string_view category, std::string_view title, int64_t from, int64_t until,
                         std::string_view rest) {
    ranks_[rank].file << fmt::format(
        R"(,{{"ph":"X","cat":"{}","name":"{}","pid":{},"tid":{},"ts":{:.3f},"dur":{:.3f}{}}})"
        "\n",
        category, title, kPid, communicator + 1, stamp(rank, from), stamp(rank, until) - stamp(rank, from),
        rest);
  };
  slice(
      name == "Send" || name == "Recv" ? "p2p" : "collective", name, began, ended,
      fmt::format(
          R"(,"args":{{"handle":{},{},"type":"ncclInt8","op":"ncclSum","count":{},"bytes":{},"algorithm":"Ring",)"
          R"("protocol":"Simple","channels":1,"async":false,"queued_ns":0,"waiting_ns":{},"transfer_ns":{}}})",
          communicator + 1, arguments, bytes, bytes, last_arrival - began, ended - last_arrival));
  if (!options_.draws_phases) return;
  slice("phase", "waiting", began, last_arrival, "");
  slice("phase", "transfer", last_arrival, ended, "");
}

void Simulation::collective(int communicator, const std::string& name, int64_t bytes) {
  int64_t last_arrival = 0;
  for (const int rank : communicators_[communicator]) last_arrival = std::max(last_arrival, ranks_[rank].now);
  const std::string id = identify(communicator, name, 0, 0);
  for (const int rank : communicators_[communicator])
    end_call(rank, communicator, name, bytes, last_arrival, id);
}

void Simulation::send(int from, int to, int64_t bytes) {
  const int64_t last_arrival = std::max(ranks_[from].now, ranks_[to].now);
  const std::string id = identify(kWorld, "Send", from, to);
  end_call(from, kWorld, "Send", bytes, options_.buffers_sends ? ranks_[from].now : last_arrival,
           fmt::format(R"({},"peer":{})", id, to));
  end_call(to, kWorld, "Recv", bytes, last_arrival, fmt::format(R"({},"peer":{})", id, from));
}

void Simulation::take_steps(int steps, int late_rank, int64_t delay_of_each) {
  for (int step = 0; step < steps; ++step) {
    compute(10 * kMillisecond);
    delay(late_rank, delay_of_each);
    collective(kWorld, "AllReduce", 1024);
  }
}

}  // namespace weft::test
