#include "status/causes.h"

#include <fmt/format.h>

#include <set>

namespace weft::cli::status {
namespace {

using comm::spell_ranks;
using comm::Strand;
using Seat = std::pair<const Communicator*, int>;  // A rank of a communicator.

std::vector<int> ranks_in(const Communicator& communicator, State state) {
  std::vector<int> ranks;
  for (int rank = 0; rank < std::ssize(communicator.ranks); ++rank) {
    if (communicator.ranks[rank].state == state) ranks.push_back(rank);
  }
  return ranks;
}

std::string introduce(const Communicator& communicator, const std::vector<int>& ranks) {
  return fmt::format("{} of {} ({})", spell_ranks(ranks), communicator.name, locate(communicator, ranks));
}

void find_the_late(Wait& wait) {
  const auto consider = [&](int number) {
    const Rank& rank = wait.communicator->ranks[number];
    if (rank.report != nullptr ? !rank.report->has_joined(wait.ranks[0], wait.strand)
                               : rank.state != State::left)
      wait.late.push_back(number);
  };
  if (wait.strand.kind != Strand::Kind::collectives) return consider(wait.strand.peer);
  for (int number = 0; number < std::ssize(wait.communicator->ranks); ++number) consider(number);
}

void find_waits(const Communicator& communicator, std::vector<Wait>& waits) {
  const size_t first = waits.size();
  std::map<uint64_t, size_t> collectives;
  for (const int rank : ranks_in(communicator, State::waiting)) {
    for (const Strand& strand : communicator.ranks[rank].pending) {
      if (!is_stuck(strand)) continue;
      size_t place = waits.size();
      if (strand.kind == Strand::Kind::collectives)
        place = collectives.emplace(strand.completed, place).first->second;
      if (place == waits.size()) waits.push_back({&communicator, strand});
      if (strand.waited_ms > waits[place].strand.waited_ms) waits[place].strand = strand;
      waits[place].ranks.push_back(rank);
    }
  }
  std::for_each(waits.begin() + first, waits.end(), find_the_late);
}

// A wait leads to the callers that it waits for, and a caller to the waits that it is in. A caller is whoever
// makes the calls of some ranks: usually a process.
class WaitGraph {
 public:
  WaitGraph(const Picture& picture, std::vector<Wait>& waits) : waits_(waits), nodes_(waits.size()) {
    find_callers(picture);
    for (size_t wait = 0; wait < waits.size(); ++wait) {
      for (const int rank : waits[wait].late) join(wait, callers_.at({waits[wait].communicator, rank}));
      for (const int rank : waits[wait].ranks) join(callers_.at({waits[wait].communicator, rank}), wait);
    }
    for (Wait& wait : waits) wait.aside = aside(wait);
  }

  // Ranks that are waited for and wait for nobody. Those that hold up the same in the same way are one cause.
  void find_culprits(std::vector<Cause>& causes) const {
    std::map<std::tuple<std::vector<size_t>, const Communicator*, std::string>, std::vector<int>> alike;
    std::set<size_t> seen;
    for (const Wait& wait : waits_) {
      for (const int rank : wait.late) {
        const size_t caller = callers_.at({wait.communicator, rank});
        if (nodes_[caller].next.empty() && seen.insert(caller).second)
          alike[{nodes_[caller].previous, wait.communicator, excuse(wait, rank)}].push_back(rank);
      }
    }
    for (auto& [likeness, ranks] : alike) {
      const auto& [waits, communicator, why] = likeness;
      std::sort(ranks.begin(), ranks.end());
      const bool is_silent = communicator->ranks[ranks[0]].state == State::silent;
      causes.push_back({is_silent ? Cause::Kind::silent : Cause::Kind::late, communicator, ranks,
                        fmt::format("Held up by {}: {}", introduce(*communicator, ranks), why),
                        behind(waits)});
    }
  }

  void find_slow_calls(std::vector<Cause>& causes) const {
    for (size_t index = 0; index < waits_.size(); ++index) {
      const Wait& wait = waits_[index];
      if (!wait.late.empty() || wait.communicator->mismatch) continue;
      causes.push_back(
          {Cause::Kind::slow, wait.communicator, wait.ranks,
           fmt::format("Nobody is missing from {}, of {}: it is long, or its data is held up on the way",
                       wait.strand.pending(), wait.communicator->name),
           behind({index})});
    }
  }

  // Peels off all that leads only to dead ends. From whatever is left, any walk runs into a cycle.
  void find_cycles(std::vector<Cause>& causes) const {
    std::vector<size_t> ways_on(nodes_.size());
    std::vector<size_t> peeled;
    for (size_t node = 0; node < nodes_.size(); ++node) {
      ways_on[node] = nodes_[node].next.size();
      if (ways_on[node] == 0) peeled.push_back(node);
    }
    const auto peel = [&] {
      while (!peeled.empty()) {
        const size_t node = peeled.back();
        peeled.pop_back();
        for (const size_t previous : nodes_[node].previous) {
          if (ways_on[previous] > 0 && --ways_on[previous] == 0) peeled.push_back(previous);
        }
      }
    };
    for (size_t start = 0; start < waits_.size(); ++start) {
      for (peel(); ways_on[start] > 0; peel()) {
        peeled = walk_to_cycle(start, ways_on);
        for (const size_t wait : peeled) ways_on[wait] = 0;
        const Wait& first = waits_[peeled[0]];
        causes.push_back({Cause::Kind::cycle, first.communicator, first.ranks,
                          "Deadlock: each of these calls waits for a rank that is stuck in the next, and the "
                          "last for the first",
                          behind(peeled), peeled.size()});
      }
    }
  }

 private:
  struct Node {
    std::vector<size_t> next, previous;
    std::vector<Seat> seats;  // Of a caller.
  };

  // A process that has several ranks of one communicator is taken for as many threads. Each has one GPU, or
  // else the same place among the process's ranks of equally many.
  void find_callers(const Picture& picture) {
    std::map<uint64_t, std::map<const Communicator*, std::vector<int>>> processes;
    for (const Communicator& communicator : picture.communicators) {
      for (int rank = 0; rank < std::ssize(communicator.ranks); ++rank)
        processes[communicator.ranks[rank].process.id][&communicator].push_back(rank);
    }
    for (const auto& [id, held] : processes) {
      const bool is_threaded =
          std::any_of(held.begin(), held.end(), [](const auto& one) { return one.second.size() > 1; });
      std::map<std::tuple<int, size_t, size_t>, size_t> threads;
      for (const auto& [communicator, ranks] : held) {
        std::map<int, std::vector<int>> by_device;
        for (const int rank : ranks) {
          const comm::RankReport* report = communicator->ranks[rank].report;
          by_device[is_threaded && report != nullptr ? report->device : -1].push_back(rank);
        }
        for (const auto& [device, peers] : by_device) {
          for (size_t place = 0; place < peers.size(); ++place) {
            size_t node = nodes_.size();
            if (id != 0) node = threads.emplace(std::tuple(device, peers.size(), place), node).first->second;
            if (node == nodes_.size()) nodes_.emplace_back();
            nodes_[node].seats.emplace_back(communicator, peers[place]);
            callers_[nodes_[node].seats.back()] = node;
          }
        }
      }
    }
  }

  void join(size_t from, size_t to) {
    nodes_[from].next.push_back(to);
    nodes_[to].previous.push_back(from);
  }

  // Its waits only.
  std::vector<size_t> walk_to_cycle(size_t node, const std::vector<size_t>& ways_on) const {
    std::vector<size_t> path;
    for (std::set<size_t> seen; seen.insert(node).second;) {
      path.push_back(node);
      const std::vector<size_t>& next = nodes_[node].next;
      node = *std::find_if(next.begin(), next.end(), [&](size_t one) { return ways_on[one] > 0; });
    }
    path.erase(path.begin(), std::find(path.begin(), path.end(), node));
    std::erase_if(path, [&](size_t one) { return one >= waits_.size(); });
    return path;
  }

  // Those waits, and then all that lead to them.
  std::vector<size_t> behind(std::vector<size_t> found) const {
    std::set<size_t> seen(found.begin(), found.end());
    for (size_t i = 0; i < found.size(); ++i) {
      for (const size_t previous : nodes_[found[i]].previous) {
        if (seen.insert(previous).second) found.push_back(previous);
      }
    }
    std::erase_if(found, [&](size_t node) { return node >= waits_.size(); });
    return found;
  }

  std::string aside(const Wait& wait) const {
    for (const int late : wait.late) {
      for (const auto& [communicator, rank] : nodes_[callers_.at({wait.communicator, late})].seats) {
        if (communicator != wait.communicator && communicator->ranks[rank].state == State::waiting)
          return fmt::format("rank {} is stuck as rank {} of {}", late, rank, communicator->name);
      }
    }
    return {};
  }

  std::string excuse(const Wait& wait, int number) const {
    const Rank& rank = wait.communicator->ranks[number];
    if (rank.is_stopped) return "stopped by a signal or a debugger";
    if (rank.state == State::silent) return "no answer, so stopped, frozen or cut off";
    if (rank.report == nullptr) return "gone";
    if (!rank.report->failure.empty()) return rank.report->failure;
    for (const auto& [communicator, other] : nodes_[callers_.at({wait.communicator, number})].seats) {
      if (communicator->ranks[other].state == State::init) return "in the init of " + communicator->name;
    }
    for (const Strand& strand : rank.pending) {
      if (!strand.is_in_a_call()) return fmt::format("{}, is queued behind other work", strand.pending());
    }
    std::string idle = "not waiting in any collective, Send or Recv";
    if (rank.report->calls.empty()) return idle;
    const auto& last = rank.report->calls.back();
    return fmt::format("{}; last in call {}, {}", idle, last.sequence, host::describe(last.call));
  }

  const std::vector<Wait>& waits_;
  std::vector<Node> nodes_;  // The waits, and then the callers.
  std::map<Seat, size_t> callers_;
};

// The ranks that differ from the most, in the first field in which any do.
std::vector<int> dissenters(const Mismatch& mismatch) {
  std::vector<int> ranks;
  if (mismatch.fields.empty()) return ranks;
  const auto& values = mismatch.fields[0].ranks_by_value;
  size_t most = 0;
  size_t ties = 0;
  for (const auto& [value, holders] : values) most = std::max(most, holders.size());
  for (const auto& [value, holders] : values) ties += holders.size() == most ? 1 : 0;
  for (const auto& [value, holders] : values) {
    if (holders.size() < most || ties > 1) ranks.insert(ranks.end(), holders.begin(), holders.end());
  }
  std::sort(ranks.begin(), ranks.end());
  return ranks;
}

void find_plain_causes(const Communicator& communicator, std::vector<Cause>& causes) {
  if (const auto& mismatch = communicator.mismatch) {
    causes.push_back({Cause::Kind::mismatch, &communicator, dissenters(*mismatch),
                      fmt::format("The ranks of {} disagree on {} {}", communicator.name,
                                  mismatch->is_transfer ? "Send and Recv" : "call", mismatch->sequence)});
  }
  if (const auto failed = ranks_in(communicator, State::failed); !failed.empty()) {
    causes.push_back(
        {Cause::Kind::failure, &communicator, ranks_in(communicator, State::dead),
         fmt::format("{} has failed: {}", communicator.name, communicator.ranks[failed[0]].report->failure)});
  } else if (const auto unseen = ranks_in(communicator, State::unseen);
             !unseen.empty() && !ranks_in(communicator, State::init).empty()) {
    causes.push_back({Cause::Kind::init, &communicator, unseen,
                      fmt::format("{} is in init, and nothing is known of {}: not there yet, or out of reach "
                                  "until init is over",
                                  communicator.name, spell_ranks(unseen))});
  }
}

// Those that nobody waits for yet.
void find_other_silent_ranks(const Picture& picture, std::vector<Cause>& causes) {
  std::set<uint64_t> told;
  for (const Cause& cause : causes) {
    if (cause.kind != Cause::Kind::silent) continue;
    for (const int rank : cause.ranks) told.insert(cause.communicator->ranks[rank].process.id);
  }
  for (const Communicator& communicator : picture.communicators) {
    std::vector<int> ranks = ranks_in(communicator, State::silent);
    std::erase_if(ranks, [&](int rank) { return told.contains(communicator.ranks[rank].process.id); });
    for (const int rank : ranks) told.insert(communicator.ranks[rank].process.id);
    if (!ranks.empty())
      causes.push_back(
          {Cause::Kind::silent, &communicator, ranks, "No answer from " + introduce(communicator, ranks)});
  }
}

}  // namespace

Diagnosis diagnose(const Picture& picture) {
  Diagnosis diagnosis;
  for (const Communicator& communicator : picture.communicators) {
    find_waits(communicator, diagnosis.waits);
    find_plain_causes(communicator, diagnosis.causes);
  }
  const WaitGraph graph(picture, diagnosis.waits);
  graph.find_cycles(diagnosis.causes);
  graph.find_culprits(diagnosis.causes);
  graph.find_slow_calls(diagnosis.causes);
  find_other_silent_ranks(picture, diagnosis.causes);
  std::stable_sort(diagnosis.causes.begin(), diagnosis.causes.end(),
                   [](const Cause& a, const Cause& b) { return a.kind < b.kind; });
  return diagnosis;
}

}  // namespace weft::cli::status
