#include "comm/roll_call.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/log.h"

namespace weft::comm {
namespace {

// For ranks that do not answer. The call that has timed out waits for host::kTimeToExplain.
constexpr std::chrono::milliseconds kPatienceToWarn{1000};
constexpr std::chrono::milliseconds kPatienceToFail{600};

bool is_collective(const Strand& strand) { return strand.kind == Strand::Kind::collectives; }

// Null stands for a rank that has not answered.
std::string whereabouts(const RankReport* rank) {
  if (rank == nullptr) return "no answer: stopped, or cut off";
  if (rank->phase == RankReport::Phase::init) return "still in init";
  if (rank->collectives.is_in_a_call()) return "still in " + rank->collectives.pending();
  std::string text = rank->calls.empty() ? "no collective so far"
                                         : fmt::format("last in call {}, {}", rank->calls.back().sequence,
                                                       host::describe(rank->calls.back().call));
  const auto wait =
      std::find_if(rank->transfers.begin(), rank->transfers.end(), std::mem_fn(&Strand::is_in_a_call));
  return wait == rank->transfers.end() ? text : text + ", now in " + wait->pending();
}

std::string with_hosts(const bootstrap::Mesh& mesh, const std::vector<int>& ranks) {
  constexpr size_t kMostWithHosts = 8;
  std::vector<std::string> names;
  while (names.size() < std::min(ranks.size(), kMostWithHosts))
    names.push_back(mesh.describe(ranks[names.size()]));
  if (ranks.size() > kMostWithHosts)
    names.push_back(spell_ranks({ranks.begin() + kMostWithHosts, ranks.end()}));
  return fmt::format("{}", fmt::join(names, ", "));
}

}  // namespace

void RollCall::tick(Clock::time_point now) {
  if (const auto lane = ledger_.overdue(); lane && !was_overdue_) {
    auto waits = longer_than(ledger_.timeout() / 2, lane == link::Lane::collective);
    was_overdue_ = !waits.empty();
    begin(std::move(waits), true, now);
  }
  if (!inquiry_ && !was_overdue_) warn_if_due(now);
  if (inquiry_ && (inquiry_->expected == 0 || now >= inquiry_->deadline))
    conclude(*std::exchange(inquiry_, nullptr));
}

std::vector<Strand> RollCall::longer_than(std::chrono::milliseconds time, bool collective) const {
  std::vector<Strand> waits = witness_.waits();
  std::erase_if(waits, [&](const Strand& wait) {
    return is_collective(wait) != collective || wait.waited_ms < time.count();
  });
  return waits;
}

// A group's transfers begin at nearly the same time, and share a warning.
void RollCall::warn_if_due(Clock::time_point now) {
  const std::chrono::milliseconds limit = ledger_.options().warn_after;
  if (limit.count() == 0) return;
  const auto is_told = [&](const Strand& wait) { return warned_[{wait.kind, wait.peer}] > wait.completed; };
  for (const Strand& wait : witness_.waits()) {
    if (wait.waited_ms < limit.count() || is_told(wait)) continue;
    std::vector<Strand> waits = longer_than(limit / 2, is_collective(wait));
    std::erase_if(waits, is_told);
    for (const Strand& one : waits) warned_[{one.kind, one.peer}] = one.completed + 1;
    return begin(std::move(waits), false, now);
  }
}

void RollCall::begin(std::vector<Strand> waits, bool is_fatal, Clock::time_point now) {
  using Concern = Question::Concern;
  if (waits.empty()) return;
  const Concern concern = !is_collective(waits[0]) ? Concern::transfers
                          : is_fatal               ? Concern::overdue_collective
                                                   : Concern::late_collective;
  const Question question{bootstrap::first_word(bootstrap::random_secret()), concern, ledger_.options().rank,
                          witness_.communicator(), waits[0].completed};
  if (witness_.spokesman(question)) return;
  std::set<int> peers;
  for (const Strand& wait : waits) {
    if (!is_collective(wait)) peers.insert(wait.peer);
  }
  inquiry_ = std::make_shared<Inquiry>(Inquiry{question, std::move(waits), is_fatal,
                                               now + (is_fatal ? kPatienceToFail : kPatienceToWarn),
                                               peers.empty() ? ledger_.options().ranks : peers.size()});
  witness_.census().ask(question, [weak = std::weak_ptr(inquiry_), peers](const std::string& bytes) {
    const auto inquiry = weak.lock();
    if (!inquiry) return;
    for (const RankReport& report : ProcessReport::decode(bytes).ranks) {
      for (const Neighbour& neighbour : report.neighbours) inquiry->departed.insert(neighbour.rank);
      const bool is_wanted = peers.empty() || peers.contains(report.rank);
      if (is_wanted && inquiry->answers.emplace(report.rank, report).second) --inquiry->expected;
    }
  });
  for (const int peer : peers) {
    if (peer != question.rank) witness_.mesh().answer(peer, Census::as_message(question));
  }
}

void RollCall::conclude(Inquiry& inquiry) const {
  const host::Ledger::Options& options = ledger_.options();
  if (witness_.spokesman(inquiry.question).value_or(options.rank) != options.rank) return;
  std::set<std::tuple<Strand::Kind, int, uint64_t>> unended;
  for (const Strand& wait : witness_.waits()) unended.emplace(wait.kind, wait.peer, wait.completed);
  std::erase_if(inquiry.waits, [&](const Strand& wait) {
    return !unended.contains({wait.kind, wait.peer, wait.completed});
  });
  if (inquiry.waits.empty()) return;
  const std::string late = name_the_late(inquiry);
  if (!inquiry.is_fatal) {
    return log::warn(
        "rank {} of communicator {} has waited {} s (WEFT_WARN_AFTER) in {}. `weft status` shows more",
        options.rank, options.communicator, options.warn_after.count(),
        late.empty() ? inquiry.waits[0].pending() + ", which all its ranks have joined" : late);
  }
  if (late.empty()) return;  // The call's own error names the peer that it waited for.
  fail(ncclTimeout, "rank {} of communicator {} waited {} in {}", options.rank, options.communicator,
       ledger_.describe_timeout(), late);
}

// Empty if nobody is.
std::string RollCall::name_the_late(const Inquiry& inquiry) const {
  const host::Ledger::Options& options = ledger_.options();
  std::map<std::string, std::vector<int>> by_whereabouts;
  std::set<int> late;
  const Strand* first = nullptr;
  const auto consider = [&](int rank, const Strand& wait) {
    const auto answer = inquiry.answers.find(rank);
    const RankReport* report = answer != inquiry.answers.end() ? &answer->second : nullptr;
    // The audit sees to ranks that have left without doing their part.
    if (report != nullptr ? report->has_joined(options.rank, wait) : inquiry.departed.contains(rank)) return;
    if (first == nullptr) first = &wait;
    if (late.insert(rank).second) by_whereabouts[whereabouts(report)].push_back(rank);
  };
  for (const Strand& wait : inquiry.waits) {
    if (!is_collective(wait)) consider(wait.peer, wait);
    for (int rank = 0; is_collective(wait) && rank < options.ranks; ++rank) consider(rank, wait);
  }
  if (first == nullptr) return {};
  std::string text = first->pending();
  if (inquiry.waits.size() > 1)
    text += fmt::format(", and {} more Sends and Recvs", inquiry.waits.size() - 1);
  const char* separator = ". Not joined: ";
  for (auto& [where, ranks] : by_whereabouts) {
    std::sort(ranks.begin(), ranks.end());
    text +=
        fmt::format("{}{} [{}]", std::exchange(separator, "; "), with_hosts(witness_.mesh(), ranks), where);
  }
  return text;
}

}  // namespace weft::comm
