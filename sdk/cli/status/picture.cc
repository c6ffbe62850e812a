#include "status/picture.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <set>

namespace weft::cli::status {
namespace {

using comm::RankReport;
using comm::Strand;
using Calls = std::map<int, link::CallId>;  // By rank.

Rank from_report(const comm::Process& process, const RankReport& report) {
  Rank rank{.process = process, .report = &report, .pending = report.transfers};
  rank.pending.insert(rank.pending.begin(), report.collectives);
  std::erase_if(rank.pending, [&](const Strand& strand) {
    return strand.issued <= strand.completed || strand.peer < 0 || strand.peer >= report.ranks;
  });
  using Phase = RankReport::Phase;
  rank.state = report.phase == Phase::init                                       ? State::init
               : report.phase == Phase::failed                                   ? State::failed
               : report.phase == Phase::halted                                   ? State::halted
               : std::any_of(rank.pending.begin(), rank.pending.end(), is_stuck) ? State::waiting
                                                                                 : State::running;
  return rank;
}

void fill_in_the_absent(Communicator& communicator, const std::vector<SilentProcess>& silent) {
  using Presence = bootstrap::Mesh::Presence;
  bool has_met = false;
  for (const Rank& witness : communicator.ranks) {
    if (witness.report == nullptr) continue;
    for (const comm::Neighbour& neighbour : witness.report->neighbours) {
      has_met = true;
      if (static_cast<size_t>(neighbour.rank) >= communicator.ranks.size()) continue;
      Rank& rank = communicator.ranks[neighbour.rank];
      if (rank.report != nullptr) continue;
      rank.process = neighbour.process;
      if (neighbour.presence == Presence::left) rank.state = State::left;
      if (neighbour.presence == Presence::lost && rank.state != State::left) rank.state = State::dead;
    }
  }
  for (Rank& rank : communicator.ranks) {
    if (rank.state != State::unseen || !has_met) continue;
    rank.state = State::silent;
    rank.is_stopped = std::any_of(silent.begin(), silent.end(), [&](const SilentProcess& process) {
      return process.id == rank.process.id && process.is_stopped;
    });
  }
}

std::optional<Mismatch> compare(uint64_t sequence, const Calls& calls, bool is_transfer) {
  const auto agrees = [&](const auto& call) { return host::agree(calls.begin()->second, call.second); };
  if (std::all_of(calls.begin(), calls.end(), agrees)) return std::nullopt;
  Mismatch mismatch{sequence, is_transfer};
  for (const char* name : host::kFieldNames) mismatch.fields.push_back({name});
  for (const auto& [rank, call] : calls) {
    const auto values = host::fields_of(call);
    for (size_t i = 0; i < values.size(); ++i)
      mismatch.fields[i].ranks_by_value[values[i].empty() ? "none" : values[i]].push_back(rank);
  }
  std::erase_if(mismatch.fields,
                [](const Mismatch::Field& field) { return field.ranks_by_value.size() == 1; });
  return mismatch;
}

std::optional<Mismatch> find_mismatch(const Communicator& communicator) {
  std::map<uint64_t, Calls> collectives;
  std::map<std::tuple<uint64_t, int, int>, Calls> transfers;  // By sequence number, sender and receiver.
  for (const Rank& rank : communicator.ranks) {
    if (rank.report == nullptr) continue;
    const int number = rank.report->rank;
    for (const auto& entry : rank.report->calls) collectives[entry.sequence][number] = entry.call;
    for (const Strand& strand : rank.pending) {
      if (strand.kind == Strand::Kind::collectives || strand.call == link::CallId()) continue;
      const bool sends = strand.kind == Strand::Kind::sends;
      transfers[{strand.completed, sends ? number : strand.peer, sends ? strand.peer : number}][number] =
          host::as_receive(strand.call);
    }
  }
  for (const auto& [sequence, calls] : collectives) {
    if (auto mismatch = compare(sequence, calls, false)) return mismatch;
  }
  for (const auto& [key, calls] : transfers) {
    if (auto mismatch = compare(std::get<0>(key), calls, true)) return mismatch;
  }
  return std::nullopt;
}

// A communicator and its children may have one name, and under NCCL_COMM_ID all nameless ones do.
void tell_names_apart(std::vector<Communicator>& communicators) {
  std::map<std::string, int> uses;
  for (const Communicator& communicator : communicators) ++uses[communicator.name];
  for (Communicator& communicator : communicators) {
    if (uses[communicator.name] > 1) communicator.name += fmt::format("#{:06x}", communicator.id >> 40);
  }
}

}  // namespace

Picture draw(const Answers& answers) {
  std::map<std::pair<uint64_t, int>, Communicator> found;
  for (const auto& [id, report] : answers.reports) {
    for (const RankReport& rank : report.ranks) {
      Communicator& communicator = found[{rank.communicator, rank.ranks}];
      communicator.id = rank.communicator;
      communicator.ranks.resize(rank.ranks);
      communicator.ranks[rank.rank] = from_report(report.process, rank);
    }
  }
  Picture picture{.silent = answers.silent};
  for (auto& [key, communicator] : found) {
    const auto has_answered = [](const Rank& rank) { return rank.report != nullptr; };
    communicator.name =
        std::find_if(communicator.ranks.begin(), communicator.ranks.end(), has_answered)->report->name;
    fill_in_the_absent(communicator, answers.silent);
    communicator.mismatch = find_mismatch(communicator);
    picture.communicators.push_back(std::move(communicator));
  }
  tell_names_apart(picture.communicators);
  std::sort(picture.communicators.begin(), picture.communicators.end(), [](const auto& a, const auto& b) {
    return a.ranks.size() != b.ranks.size() ? a.ranks.size() > b.ranks.size() : a.name < b.name;
  });
  return picture;
}

std::string locate(const Communicator& communicator, const std::vector<int>& ranks) {
  constexpr size_t kMostNamed = 4;
  std::set<std::string> hosts;
  for (const int rank : ranks) {
    if (const comm::Process& process = communicator.ranks[rank].process; process.id != 0)
      hosts.insert(process.host);
  }
  if (hosts.empty()) return "host unknown";
  if (ranks.size() == 1)
    return fmt::format("{}, pid {}", *hosts.begin(), communicator.ranks[ranks[0]].process.pid);
  return hosts.size() > kMostNamed ? fmt::format("{} hosts", hosts.size())
                                   : fmt::format("{}", fmt::join(hosts, ", "));
}

std::vector<std::vector<int>> group_alike(const Communicator& communicator) {
  std::map<std::string, size_t> places;
  std::vector<std::vector<int>> groups;
  for (int number = 0; number < std::ssize(communicator.ranks); ++number) {
    const Rank& rank = communicator.ranks[number];
    std::string likeness = fmt::format("{} {}", static_cast<int>(rank.state), rank.is_stopped);
    for (const Strand& strand : rank.pending)
      likeness += fmt::format(" {} {}", strand.pending(), strand.begun);
    if (rank.report != nullptr) {
      for (const auto& entry : rank.report->calls)
        likeness += fmt::format(" {} {} {}", entry.sequence, entry.call.arguments, entry.call.bytes);
    }
    const auto [place, is_new] = places.emplace(std::move(likeness), groups.size());
    if (is_new) groups.emplace_back();
    groups[place->second].push_back(number);
  }
  std::stable_sort(groups.begin(), groups.end(),
                   [](const auto& a, const auto& b) { return a.size() > b.size(); });
  return groups;
}

}  // namespace weft::cli::status
