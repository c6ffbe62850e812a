#include "comm/assembly.h"

#include "base/log.h"

namespace weft::comm {

const char* Assembly::name(Purpose purpose) {
  return purpose == Purpose::register_window ? "CommWindowRegister"
         : purpose == Purpose::suspend       ? "CommSuspend"
                                             : "CommResume";
}

void Assembly::attend(Purpose purpose, uint64_t number) {
  const int rank = ledger_.options().rank;
  const Attendee self{rank, static_cast<uint32_t>(purpose), number, ledger_.collectives().issued};
  attending_ = purpose;
  is_heard_ = std::exchange(waiting_for_us_, std::nullopt).has_value();
  if (rank != 0) {
    opened_ = Clock::now();
    warned_ = false;
  }
  rank == 0 ? admit(self) : mesh_.send(0, bootstrap::Message(bootstrap::Kind::attending, self));
}

void Assembly::on_message(int peer, bootstrap::Message& message) {
  const bool is_for_rank_0 = message.kind() == bootstrap::Kind::attending;
  if ((is_for_rank_0 ? ledger_.options().rank : peer) != 0)
    fail(ncclInternalError, "{} mistakes the rank that presides", mesh_.describe(peer));
  if (message.kind() == bootstrap::Kind::assembled) return conclude(message.take<std::vector<uint64_t>>());
  auto attendee = message.take<Attendee>();
  if (is_for_rank_0) {
    attendee.rank = peer;
    admit(attendee);
  } else if (!attending_) {
    waiting_for_us_ = attendee;
  } else {
    is_heard_ = true;
  }
}

void Assembly::admit(const Attendee& attendee) {
  if (present_.empty()) {
    opened_ = Clock::now();
    reminded_ = warned_ = false;
  } else if (const Attendee& other = present_.begin()->second; other.purpose != attendee.purpose) {
    fail(ncclInvalidUsage,
         "ranks of communicator {} disagree on the collective: rank {} calls {}, and rank {} calls {}",
         ledger_.options().communicator, other.rank, name(static_cast<Purpose>(other.purpose)), attendee.rank,
         name(static_cast<Purpose>(attendee.purpose)));
  }
  present_.emplace(attendee.rank, attendee);
  const int ranks = ledger_.options().ranks;
  if (std::ssize(present_) < ranks) return;
  std::vector<uint64_t> numbers;
  numbers.reserve(ranks);
  for (const auto& [rank, one] : present_) numbers.push_back(one.number);
  present_.clear();
  for (int peer = 1; peer < ranks; ++peer)
    mesh_.send(peer, bootstrap::Message(bootstrap::Kind::assembled, numbers));
  conclude(std::move(numbers));
}

void Assembly::conclude(std::vector<uint64_t> numbers) {
  if (!attending_ || std::ssize(numbers) != ledger_.options().ranks)
    fail(ncclInternalError, "rank 0 answers what was not asked");
  attending_.reset();
  outcome_ = std::move(numbers);
  Doorbell::of_this_process().ring();
}

void Assembly::tick(Clock::time_point now) {
  if (!present_.empty()) return preside(now);
  if (waiting_for_us_) check_order(*waiting_for_us_);
  if (!attending_) return;
  // Its goodbye may have overtaken its answer, on a second connection.
  const auto gone = departures_.find(0);
  if (gone != departures_.end() && now - gone->second > link::kTimeForAVerdict)
    fail_for_departure(0, static_cast<uint32_t>(*attending_));
  if (!is_heard_) warn_if_late(now, *attending_, [] { return std::vector{0}; });
}

void Assembly::preside(Clock::time_point now) {
  const Attendee& first = present_.begin()->second;
  if (!departures_.empty()) fail_for_departure(departures_.begin()->first, first.purpose);
  if (!attending_) check_order(first);
  if (now - opened_ < link::kTimeForAVerdict) return;
  const host::Ledger::Options& options = ledger_.options();
  const auto missing = [&] {
    std::vector<int> ranks;
    for (int rank = 0; rank < options.ranks; ++rank) {
      if (!present_.contains(rank)) ranks.push_back(rank);
    }
    return ranks;
  };
  // That also connects to them all, and so finds those that have left.
  if (!std::exchange(reminded_, true)) {
    for (int rank = 1; rank < options.ranks; ++rank)
      mesh_.send(rank, bootstrap::Message(bootstrap::Kind::attendance_wanted, first));
  }
  const auto purpose = static_cast<Purpose>(first.purpose);
  if (options.timeout.count() > 0 && now - opened_ > options.timeout)
    throw Error(ncclTimeout, complaint(options.timeout, "WEFT_TIMEOUT", purpose, missing()));
  warn_if_late(now, purpose, missing);
}

void Assembly::warn_if_late(Clock::time_point now, Purpose purpose,
                            const std::function<std::vector<int>()>& missing) {
  const std::chrono::seconds limit = ledger_.options().warn_after;
  if (limit.count() > 0 && now - opened_ > limit && !std::exchange(warned_, true))
    log::warn("{}", complaint(limit, "WEFT_WARN_AFTER", purpose, missing()));
}

std::string Assembly::complaint(std::chrono::seconds waited, const char* setting, Purpose purpose,
                                const std::vector<int>& missing) const {
  return fmt::format("communicator {} waited {} s ({}) for {} to join {}", ledger_.options().communicator,
                     waited.count(), setting, bootstrap::list_ranks(missing), name(purpose));
}

// A GPU's ledger follows its kernels, and does not tell what has been issued.
void Assembly::check_order(const Attendee& other) const {
  const host::Ledger::Options& options = ledger_.options();
  const auto ours = ledger_.history().find(other.collectives);
  if (options.fabric.is_gpu() || !ours) return;
  fail(ncclInvalidUsage,
       "ranks of communicator {} disagree on the collective: call {} of rank {} is {}, and rank {} calls {}",
       options.communicator, other.collectives, options.rank, host::describe(ours->call), other.rank,
       name(static_cast<Purpose>(other.purpose)));
}

void Assembly::fail_for_departure(int peer, uint32_t purpose) const {
  fail(ncclRemoteError, "{} has left communicator {} without its part in {}", mesh_.describe(peer),
       ledger_.options().communicator, name(static_cast<Purpose>(purpose)));
}

}  // namespace weft::comm
