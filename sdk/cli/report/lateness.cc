#include "report/lateness.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <tuple>

#include "report/statistics.h"

namespace weft::cli::report {
namespace {

constexpr size_t kLongestLookBack = 16'384;  // Calls searched for the last meeting of two ranks.

// What it takes to be blamed.
constexpr Time kJitter = 20'000;
constexpr size_t kFreakDelays = 2;  // So many count as no more than the next longest.
constexpr size_t kPunctualAtFirst =
    3;  // Operations that each rank is credited with, so that few prove nothing.
constexpr double kTimesTheTypical = 3;
constexpr double kStandardErrors = 2.5;
constexpr double kShareOfTheRun = 0.01;

// One member's calls, in the order of their ends.
class Timeline {
 public:
  struct Entry {
    const Call* call = nullptr;
    uint32_t operation = 0;
    Time waited = 0;
    Time in_calls = 0;  // Up to its end, with overlaps counted once.
  };

  void add(const Entry& entry) { entries_.push_back(entry); }

  void seal() {
    std::sort(entries_.begin(), entries_.end(),
              [](const Entry& a, const Entry& b) { return a.call->ended < b.call->ended; });
    const Entry* previous = nullptr;
    for (Entry& entry : entries_) {
      const Time from = previous ? std::max(entry.call->began, previous->call->ended) : entry.call->began;
      entry.in_calls = (previous ? previous->in_calls : 0) + entry.call->ended - from;
      previous = &entry;
    }
  }

  std::span<const Entry> ended_by(Time time) const {
    return {entries_.begin(), std::partition_point(entries_.begin(), entries_.end(),
                                                   [&](const Entry& e) { return e.call->ended <= time; })};
  }

  // A call that is still running in the background holds nothing up, and is not counted.
  Time outside_calls(Time from, Time to) const { return to - from - (in_calls(to) - in_calls(from)); }

 private:
  Time in_calls(Time until) const {
    const auto ended = ended_by(until);
    return ended.empty() ? 0 : ended.back().in_calls;
  }

  std::vector<Entry> entries_;
};

struct Delay {
  Time own = 0;
  Time inherited = 0;
};

// One delay makes a rank late for all the calls of a group, or on one communicator after another. It counts
// once.
class Ledger {
 public:
  // Gives the part of a delay, found between two times, that is not in the ledger yet.
  Delay enter(const Delay& found, Time since, Time until) {
    const Delay before = total_at(since);
    const auto [latest, total] = totals_.back();
    const Delay fresh{std::max<Time>(0, found.own - (total.own - before.own)),
                      std::max<Time>(0, found.inherited - (total.inherited - before.inherited))};
    totals_.emplace_back(std::max(latest, until),
                         Delay{total.own + fresh.own, total.inherited + fresh.inherited});
    return fresh;
  }

 private:
  Delay total_at(Time time) const {
    const auto is_earlier = [&](const auto& entry) { return entry.first <= time; };
    return std::prev(std::partition_point(totals_.begin(), totals_.end(), is_earlier))->second;
  }

  std::vector<std::pair<Time, Delay>> totals_{{std::numeric_limits<Time>::min(), {}}};
};

const Call* call_of(const Operation& operation, uint32_t member) {
  const auto found = std::partition_point(operation.begin(), operation.end(),
                                          [&](const Call& call) { return call.member < member; });
  return found != operation.end() && found->member == member ? &*found : nullptr;
}

// A rank's delays of its own, summed so that a few long ones do not pass for a habit.
struct Habit {
  double sum = 0;
  double variance = 0;

  Habit(std::vector<Time> delays, size_t operations) {
    std::erase_if(delays, [](Time delay) { return delay < kJitter; });
    if (delays.size() <= kFreakDelays) return;
    const auto longest = delays.end() - 1 - kFreakDelays;
    std::nth_element(delays.begin(), longest, delays.end());
    for (const Time delay : delays) {
      const auto counted = static_cast<double>(std::min(delay, *longest));
      sum += counted;
      variance += counted * counted;
    }
    variance -= sum * sum / static_cast<double>(operations + kPunctualAtFirst);
  }

  bool stands_out_from(const Habit& typical, Time run) const {
    return sum > kTimesTheTypical * typical.sum &&
           sum - typical.sum > std::max(kStandardErrors * std::sqrt(variance + typical.variance),
                                        kShareOfTheRun * static_cast<double>(run));
  }
};

class Inquiry {
 public:
  explicit Inquiry(const Job& job)
      : job_(job), accounts_(job.members.size()), origins_(job.operations.size()) {
    result_.start = result_.end = job.calls.front().began;
    for (const Call& call : job.calls) {
      result_.start = std::min(result_.start, call.began);
      result_.end = std::max(result_.end, call.ended);
    }
    result_.ranks.resize(job.members.size());
    result_.communicators.resize(job.communicators.size());
  }

  Lateness run() && {
    std::vector<std::pair<Time, uint32_t>> order;
    for (uint32_t index = 0; index < job_.operations.size(); ++index) {
      const Time last = last_arrival(job_.operations[index]).began;
      order.emplace_back(last, index);
      for (const Call& call : job_.operations[index]) {
        accounts_[call.member].timeline.add({&call, index, call.waited_until(last)});
        result_.ranks[call.member].waited += call.waited_until(last);
      }
    }
    for (Account& account : accounts_) account.timeline.seal();
    std::sort(order.begin(), order.end());  // Causes before their effects.
    for (const auto& [time, index] : order) examine(index);
    conclude();
    return std::move(result_);
  }

 private:
  struct Account {
    Timeline timeline;
    std::vector<Time> margins;
    std::vector<Time> delays;
    std::map<uint32_t, Time> inherited_from;
    Ledger ledger;
  };

  struct Cause {
    Delay delay;
    Time since = 0;
    std::optional<uint32_t> inherited_from;
  };

  // Compares what two ranks have done since they last met.
  Cause explain(const Call& late, const Call& punctual) const {
    const Timeline& timeline = accounts_[late.member].timeline;
    const auto earlier = timeline.ended_by(late.began);
    const Timeline::Entry* longest_wait = nullptr;
    Time late_set_out = result_.start;
    Time punctual_set_out = result_.start;
    Time in_meeting = 0;
    for (size_t back = 1; back <= earlier.size(); ++back) {
      const Timeline::Entry& entry = earlier[earlier.size() - back];
      const Call* met = call_of(job_.operations[entry.operation], punctual.member);
      const bool have_met = met != nullptr && met->ended <= punctual.began;
      if (have_met || back == kLongestLookBack) {
        late_set_out = entry.call->ended;
        in_meeting = entry.call->ended - entry.call->began;
        punctual_set_out = have_met ? met->ended : late_set_out;
        break;
      }
      if (longest_wait == nullptr || entry.waited > longest_wait->waited) longest_wait = &entry;
    }
    const Time lateness = late.began - punctual.began;
    const Time outside = timeline.outside_calls(late_set_out, late.began);
    const Time excess =
        outside - accounts_[punctual.member].timeline.outside_calls(punctual_set_out, punctual.began);
    const Time own = std::clamp<Time>(excess, 0, lateness);
    // Where the others can run ahead, the rest is old lateness that it carries along.
    const Time in_calls = in_meeting + (late.began - late_set_out - outside);
    Cause cause{.delay = {own, std::min(lateness - own, in_calls)}, .since = late_set_out};
    if (longest_wait != nullptr && longest_wait->waited > 0)
      cause.inherited_from = origins_[longest_wait->operation];
    return cause;
  }

  void charge(const Call& call, const Cause& cause) {
    Account& account = accounts_[call.member];
    RankLateness& rank = result_.ranks[call.member];
    const auto [own, inherited] = account.ledger.enter(cause.delay, cause.since, call.began);
    account.delays.push_back(own);
    rank.own += own;
    rank.inherited += inherited;
    if (cause.inherited_from) account.inherited_from[*cause.inherited_from] += inherited;
    const Time slice_length = (result_.end - result_.start) / static_cast<Time>(kTimeSlices) + 1;
    rank.own_by_slice[(call.began - result_.start) / slice_length] += own;
    if (cause.delay.own > rank.longest) {
      rank.longest = cause.delay.own;
      rank.longest_at = &call;
    }
  }

  void examine(uint32_t index) {
    const Operation& operation = job_.operations[index];
    CommunicatorLateness& communicator = result_.communicators[operation.front().communicator];
    ++communicator.operations;
    if (operation.size() < 2 || operation.front().member == operation.back().member) return;
    arrivals_.clear();
    for (const Call& call : operation) {
      arrivals_.push_back(&call);
      ++result_.ranks[call.member].operations;
    }
    std::sort(arrivals_.begin(), arrivals_.end(),
              [](const Call* a, const Call* b) { return a->began < b->began; });
    const size_t middle = (arrivals_.size() - 1) / 2;
    for (const Call* call : std::span(arrivals_).subspan(middle + 1)) {
      const Time lateness = call->began - arrivals_[middle]->began;
      if (lateness == 0) continue;
      const Cause cause = explain(*call, *arrivals_[middle]);
      charge(*call, cause);
      if (call != arrivals_.back()) continue;
      origins_[index] = 2 * cause.delay.own >= lateness ? call->member : cause.inherited_from;
      accounts_[call->member].margins.push_back(lateness);
      ++communicator.times_last[call->rank];
    }
  }

  void conclude() {
    std::vector<Habit> habits;
    std::vector<std::pair<double, size_t>> compared;
    for (uint32_t member = 0; member < accounts_.size(); ++member) {
      Account& account = accounts_[member];
      RankLateness& rank = result_.ranks[member];
      rank.member = member;
      rank.times_last = account.margins.size();
      rank.margin = median(std::move(account.margins));
      for (const auto& [origin, time] : account.inherited_from) {
        if (origin != member && 2 * time > rank.inherited) rank.inherits_from = origin;
      }
      habits.emplace_back(std::move(account.delays), rank.operations);
      if (rank.operations > 0) compared.emplace_back(habits.back().sum, member);
    }
    const Habit& typical = habits[median(std::move(compared)).second];
    for (RankLateness& rank : result_.ranks)
      rank.holds_up = habits[rank.member].stands_out_from(typical, result_.end - result_.start);
    std::sort(result_.ranks.begin(), result_.ranks.end(), [](const RankLateness& a, const RankLateness& b) {
      return std::tie(b.holds_up, b.own, a.member) < std::tie(a.holds_up, a.own, b.member);
    });
  }

  const Job& job_;
  Lateness result_;
  std::vector<Account> accounts_;                 // By member.
  std::vector<std::optional<uint32_t>> origins_;  // By operation: the member because of whom it began late.
  std::vector<const Call*> arrivals_;
};

}  // namespace

Lateness find_lateness(const Job& job) { return Inquiry(job).run(); }

}  // namespace weft::cli::report
