#include "replay/divergence.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>

#include "comm/report.h"
#include "replay/rows.h"
#include "replay/words.h"

namespace weft::cli::recorded {
namespace {

constexpr size_t kMostRanksInDetail = 8;

// Ranks that differ explain anything, and a rank that was free to come explains those that were not.
enum class Blame { differs, absent, held_up, unexplained };

struct Finding {
  Blame blame;
  int64_t time;
  Divergence divergence;
};

// How one of the job's ranks ended up.
struct Fate {
  const Call* last = nullptr;
  const Call* first_open = nullptr;
  const Call* first_failed = nullptr;
};

std::string outcome(const Call& call) {
  static constexpr const char* kResultNames[ncclNumResults] = {
      "ncclSuccess",       "ncclUnhandledCudaError", "ncclSystemError",
      "ncclInternalError", "ncclInvalidArgument",    "ncclInvalidUsage",
      "ncclRemoteError",   "ncclInProgress",         "ncclTimeout"};
  if (!call.result) return "never ended";
  return call.succeeded() ? "ended" : std::string("failed with ") + kResultNames[*call.result];
}

std::string locate(const Call& call) {
  const std::string place = call.row != nullptr ? describe_place(*call.row, call.position) + " of " : "";
  return fmt::format("{}, {}{}", describe(call), place, describe(*call.seat->communicator));
}

template <typename Predicate>
std::vector<int> ranks_that(const Row& row, Predicate predicate) {
  std::set<int> ranks;
  for (const Row::Party& party : row.parties) {
    if (predicate(party)) ranks.insert(party.rank);
  }
  return {ranks.begin(), ranks.end()};
}

class Inquest {
 public:
  explicit Inquest(const Job& job) : job_(job), fates_(job.ranks) {
    for (const auto& process : job.processes) {
      for (const Call& call : process->calls) {
        Fate& fate = fates_[call.seat->communicator->job_ranks[call.seat->rank]];
        fate.last = &call;
        if (is_open(call) && fate.first_open == nullptr) fate.first_open = &call;
        if (has_failed(call) && fate.first_failed == nullptr) fate.first_failed = &call;
      }
    }
  }

  std::vector<Finding> findings() const {
    std::vector<Finding> all;
    for (const Row& row : job_.rows) {
      if (std::optional<Finding> finding = examine(row)) all.push_back(std::move(*finding));
    }
    for (const Fate& fate : fates_) {
      const Call* call = fate.first_open;
      if (call == nullptr || call->row != nullptr) continue;
      const std::string headline =
          fmt::format("rank {} never came back from {}", call->seat->rank, locate(*call));
      all.push_back(
          {Blame::unexplained, call->issued, {call->seat->name, {}, headline, {identify(*call->seat)}}});
    }
    return all;
  }

 private:
  // The end of a call can be lost with the rest of its file.
  static bool is_open(const Call& call) { return !call.result && call.seat->process->is_whole; }
  static bool has_failed(const Call& call) { return call.result && !call.succeeded(); }

  std::optional<Finding> examine(const Row& row) const {
    if (std::optional<Finding> finding = differing(row)) return finding;
    const auto first_that = [&](bool (*is_so)(const Call&)) {
      size_t first = row.agreed;
      for (const Row::Party& party : row.parties) {
        for (size_t i = 0; i < std::min(first, party.calls.size()); ++i) {
          if (is_so(*party.calls[i])) first = i;
        }
      }
      return first;
    };
    if (const size_t position = first_that(is_open); position < row.agreed) return unfinished(row, position);
    if (row.any_at(row.agreed) != nullptr) return missing(row);
    if (const size_t position = first_that(has_failed); position < row.agreed)
      return unfinished(row, position);
    return std::nullopt;
  }

  std::optional<Finding> differing(const Row& row) const {
    const size_t position = row.agreed;
    std::vector<std::vector<const Call*>> camps;
    for (const Row::Party& party : row.parties) {
      const Call* call = party.at(position);
      if (call == nullptr) continue;
      auto camp = std::find_if(camps.begin(), camps.end(),
                               [&](const auto& one) { return !difference(*one[0], *call); });
      if (camp == camps.end()) camp = camps.emplace(camp);
      camp->push_back(call);
    }
    std::stable_sort(camps.begin(), camps.end(),
                     [](const auto& a, const auto& b) { return a.size() > b.size(); });

    const auto headline = [&](const char* field) {
      return fmt::format("ranks of {} disagree on the {} of {}", describe(*row.communicator), field,
                         describe_place(row, position));
    };
    if (camps.size() > 1) {
      const std::string_view field = difference(*camps[0][0], *camps[1][0]);
      const bool has_majority = camps[0].size() > camps[1].size();
      const std::vector<int> odd = ranks_that(row, [&](const Row::Party& party) {
        return has_majority && party.at(position) != nullptr && difference(*camps[0][0], *party.at(position));
      });
      const std::string verdict = odd.empty() ? "" : ": " + comm::spell_ranks(odd) + " against the rest";
      return conclude(Blame::differs, row, position, odd, headline(field.data()) + verdict,
                      field == "schedule");
    }
    const auto pair = uneven_pair(row, position);
    if (!pair) return std::nullopt;
    const auto [from, to] = *pair;
    const uint64_t sent = row.parties[from].at(position)->counts[to];
    const uint64_t expected = row.parties[to].at(position)->counts[row.parties.size() + from];
    return conclude(Blame::differs, row, position, {},
                    fmt::format("{}: rank {} sends {} elements to rank {}, which expects {}",
                                headline("counts"), from, sent, to, expected));
  }

  Finding missing(const Row& row) const {
    const auto is_missing = [&](const Row::Party& party) {
      return party.is_whole() && party.at(row.agreed) == nullptr;
    };
    const std::vector<int> free = ranks_that(row, [&](const Row::Party& party) {
      const Fate& fate = fate_of(row, party);
      return is_missing(party) && fate.first_open == nullptr && fate.first_failed == nullptr;
    });
    const std::vector<int> culprits = free.empty() ? ranks_that(row, is_missing) : free;
    const Call& call = *row.any_at(row.agreed);
    return conclude(free.empty() ? Blame::held_up : Blame::absent, row, row.agreed, culprits,
                    fmt::format("{} of {} {} missing from {}, {}", comm::spell_ranks(culprits),
                                describe(*row.communicator), culprits.size() == 1 ? "is" : "are",
                                describe_place(row, row.agreed), describe(call)));
  }

  // All made the call. If some were told of a failure, the cause is among those that were not.
  Finding unfinished(const Row& row, size_t position) const {
    const auto whose_call = [&](bool (*is_so)(const Call&)) {
      return ranks_that(
          row, [&](const Row::Party& party) { return party.at(position) && is_so(*party.at(position)); });
    };
    const std::vector<int> open = whose_call(is_open);
    const std::vector<int> failed = whose_call(has_failed);
    std::vector<int> culprits = ranks_that(row, [](const Row::Party& party) { return !party.is_whole(); });
    if (culprits.empty() && open.size() < row.parties.size()) culprits = open;
    if (culprits.empty() && !failed.empty()) {
      culprits = ranks_that(row, [&](const Row::Party& party) {
        const Fate& fate = fate_of(row, party);
        return fate.first_failed == nullptr && (fate.last == nullptr || fate.last->func != weftFuncDestroy);
      });
    }
    const Blame blame = culprits.empty() ? Blame::unexplained
                        : failed.empty() ? Blame::held_up
                                         : Blame::absent;
    return conclude(
        blame, row, position, culprits,
        fmt::format("{} of {}, {}, {} on {}", describe_place(row, position), describe(*row.communicator),
                    describe(*row.any_at(position)), open.empty() ? "failed" : "never ended",
                    comm::spell_ranks(open.empty() ? failed : open)));
  }

  // One line for each set of ranks that did the same, and one for each rank that needs looking into.
  Finding conclude(Blame blame, const Row& row, size_t position, const std::vector<int>& culprits,
                   std::string headline, bool with_schedule = false) const {
    Finding finding{blame, INT64_MAX, {row.communicator->first->name, culprits, std::move(headline)}};
    std::vector<std::pair<std::string, std::vector<int>>> camps;
    std::vector<std::string> suspects;
    for (const Row::Party& party : row.parties) {
      std::string deed = party.is_whole() ? "never made it" : "not recorded";
      const Call* call = party.at(position);
      if (call != nullptr) {
        finding.time = std::min(finding.time, call->issued);
        const std::string schedule =
            with_schedule && call->schedule != nullptr ? " as " + *call->schedule : "";
        deed = fmt::format("{}{}, which {}", describe(*call), schedule, outcome(*call));
      }
      auto camp =
          std::find_if(camps.begin(), camps.end(), [&](const auto& one) { return one.first == deed; });
      if (camp == camps.end()) camp = camps.insert(camp, {deed, {}});
      camp->second.push_back(party.rank);
      const bool is_suspect =
          call == nullptr || std::binary_search(culprits.begin(), culprits.end(), party.rank);
      if (is_suspect && party.is_whole() && suspects.size() < kMostRanksInDetail)
        suspects.push_back(identify(*party.seat) + (blame == Blame::differs && call != nullptr
                                                        ? ""
                                                        : "; " + whereabouts(fate_of(row, party))));
    }
    for (const auto& [deed, ranks] : camps)
      finding.divergence.details.push_back(comm::spell_ranks(ranks) + ": " + deed);
    for (std::string& line : suspects) finding.divergence.details.push_back(std::move(line));
    return finding;
  }

  const Fate& fate_of(const Row& row, const Row::Party& party) const {
    return fates_[row.communicator->job_ranks[party.rank]];
  }

  static std::string identify(const Seat& seat) {
    const int job_rank = seat.communicator->job_ranks[seat.rank];
    const uint32_t lag = seat.process->lag_ms;
    return fmt::format("rank {} is {}process {} on {}{}", seat.rank,
                       job_rank == seat.rank ? "" : fmt::format("rank {} of the job, ", job_rank),
                       seat.process->pid, seat.process->host,
                       lag == 0 ? "" : fmt::format(", whose file may lack its last {} ms", lag));
  }

  static std::string whereabouts(const Fate& fate) {
    if (fate.first_open != nullptr) return "it stood in " + locate(*fate.first_open);
    if (fate.last == nullptr) return "it made no call";
    const Call& call = fate.first_failed != nullptr ? *fate.first_failed : *fate.last;
    return fmt::format("its {} was {}, which {}", &call == fate.last ? "last call" : "first failure",
                       locate(call), outcome(call));
  }

  const Job& job_;
  std::vector<Fate> fates_;
};

}  // namespace

std::vector<Divergence> find_divergences(const Job& job) {
  std::vector<Finding> findings = Inquest(job).findings();
  std::stable_sort(findings.begin(), findings.end(), [](const Finding& a, const Finding& b) {
    return std::pair(a.blame, a.time) < std::pair(b.blame, b.time);
  });
  std::vector<Divergence> divergences;
  divergences.reserve(findings.size());
  for (Finding& finding : findings) divergences.push_back(std::move(finding.divergence));
  return divergences;
}

}  // namespace weft::cli::recorded
