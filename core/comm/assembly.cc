#include "comm/assembly.h"

#include "base/log.h"

namespace weft::comm {

Assembly::Assembly(bootstrap::Mesh& mesh, const host::Ledger& ledger)
    : mesh_(mesh),
      ledger_(ledger),
      branch_(bootstrap::ranks_without(ledger.options().ranks), ledger.options().rank) {}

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
  admit(self);
}

void Assembly::on_message(int peer, bootstrap::Message& message) {
  const bool goes_up = message.kind() == bootstrap::Kind::attending;
  if (!(goes_up ? branch_.is_child(peer) : branch_.is_parent(peer)))
    fail(ncclInternalError, "{} mistakes the rank that presides", mesh_.describe(peer));
  if (!goes_up) tell_children(message);
  if (message.kind() == bootstrap::Kind::assembled) return conclude(message.take<std::vector<uint64_t>>());
  const auto attendee = message.take<Attendee>();
  if (goes_up) {
    if (attendee.rank <= ledger_.options().rank || attendee.rank >= ledger_.options().ranks)
      fail(ncclInternalError, "{} speaks for a rank {}", mesh_.describe(peer), attendee.rank);
    return admit(attendee);
  }
  under_way_ = attendee.purpose;
  if (!attending_) {
    waiting_for_us_ = attendee;
  } else {
    is_heard_ = true;
  }
}

void Assembly::tell_children(const bootstrap::Message& message) {
  for (const int child : branch_.children()) mesh_.send(child, message.copy());
}

void Assembly::admit(const Attendee& attendee) {
  if (!branch_.is_top()) {
    under_way_ = attendee.purpose;
    return mesh_.send(branch_.parent(), bootstrap::Message(bootstrap::Kind::attending, attendee));
  }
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
  tell_children(bootstrap::Message(bootstrap::Kind::assembled, numbers));
  conclude(std::move(numbers));
}

void Assembly::conclude(std::vector<uint64_t> numbers) {
  if (!attending_ || std::ssize(numbers) != ledger_.options().ranks)
    fail(ncclInternalError, "rank 0 answers what was not asked");
  attending_.reset();
  under_way_.reset();
  outcome_ = std::move(numbers);
  Doorbell::of_this_process().ring();
}

void Assembly::tick(Clock::time_point now) {
  if (!present_.empty()) return preside(now);
  if (waiting_for_us_) check_order(*waiting_for_us_);
  if (!under_way_) return;
  for (const auto& [peer, when] : departures_) {
    // Any other may have had its answer. And a goodbye may overtake one, on a second connection.
    if (branch_.is_child(peer) || (branch_.is_parent(peer) && now - when > link::kTimeForAVerdict))
      fail_for_departure(peer, *under_way_);
  }
  if (attending_ && !is_heard_)
    warn_if_late(now, *attending_, [&] { return mesh_.describe_way(branch_.above()); });
}

void Assembly::preside(Clock::time_point now) {
  const Attendee& first = present_.begin()->second;
  if (!departures_.empty()) fail_for_departure(departures_.begin()->first, first.purpose);
  if (!attending_) check_order(first);
  if (now - opened_ < link::kTimeForAVerdict) return;
  const host::Ledger::Options& options = ledger_.options();
  const auto missing = [&] {
    return bootstrap::list_unheard(bootstrap::ranks_without(options.ranks),
                                   [&](int rank) { return present_.contains(rank); });
  };
  // That also connects the whole tree, and so finds those that have left.
  if (!std::exchange(reminded_, true))
    tell_children(bootstrap::Message(bootstrap::Kind::attendance_wanted, first));
  const auto purpose = static_cast<Purpose>(first.purpose);
  if (options.timeout.count() > 0 && now - opened_ > options.timeout)
    throw Error(ncclTimeout, complaint(options.timeout, "WEFT_TIMEOUT", purpose, missing()));
  warn_if_late(now, purpose, missing);
}

void Assembly::warn_if_late(Clock::time_point now, Purpose purpose,
                            const std::function<std::string()>& missing) {
  const std::chrono::seconds limit = ledger_.options().warn_after;
  if (limit.count() > 0 && now - opened_ > limit && !std::exchange(warned_, true))
    log::warn("{}", complaint(limit, "WEFT_WARN_AFTER", purpose, missing()));
}

std::string Assembly::complaint(std::chrono::seconds waited, const char* setting, Purpose purpose,
                                const std::string& missing) const {
  return fmt::format("communicator {} waited {} s ({}) for {} to join {}", ledger_.options().communicator,
                     waited.count(), setting, missing, name(purpose));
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
