#include "comm/audit.h"

namespace weft::comm {
namespace {

using bootstrap::Kind;
using bootstrap::Message;

constexpr std::chrono::milliseconds kReportInterval{400};

const char* spelled(Farewell how) {
  if (how == Farewell::destroyed) return "destroyed its communicator";
  return how == Farewell::aborted ? "aborted its communicator" : "exited";
}

}  // namespace

void Audit::put_latest_call(Message& message) const {
  const uint64_t begun = engine_.history().recorded();
  const auto latest = begun > 0 ? engine_.history().find(begun - 1) : std::nullopt;
  message.put(latest.has_value());
  if (latest) message.put(*latest);
}

Message Audit::goodbye(int peer, Farewell how) const {
  Message message(Kind::goodbye, how, engine_.collectives().completed.load(),
                  engine_.sends_to(peer).completed.load(), engine_.receives_from(peer).completed.load());
  put_latest_call(message);
  return message;
}

void Audit::on_message(int peer, Message& message) {
  if (message.kind() == Kind::goodbye) {
    departures_[peer] = {message.take<Farewell>(), message.take<uint64_t>(), message.take<uint64_t>(),
                         message.take<uint64_t>()};
  }
  if (message.take<bool>()) awaiting_comparison_[peer] = message.take<host::CallHistory::Entry>();
}

void Audit::tick(Clock::time_point now) {
  const uint64_t begun = engine_.history().recorded();
  std::erase_if(awaiting_comparison_, [&](const auto& entry) {
    if (entry.second.sequence >= begun) return false;
    compare(entry.first, entry.second);
    return true;
  });
  for (const auto& [peer, departure] : departures_) check_needs(peer, departure);
  if (begun == reported_ || now < next_report_) return;
  Message report(Kind::latest_call);
  put_latest_call(report);
  if (mesh_.tell_neighbours(report)) reported_ = begun;
  next_report_ = now + kReportInterval;
}

void Audit::compare(int peer, const host::CallHistory::Entry& theirs) const {
  const auto ours = engine_.history().find(theirs.sequence);
  if (!ours || ours->digest == theirs.digest) return;
  const host::Engine::Options& options = engine_.options();
  host::expect_same_call(options.communicator, {options.rank, ours->call}, {peer, theirs.call});
  fail(ncclInvalidUsage, "rank {} and rank {} of communicator {} disagree on a collective before call {}, {}",
       options.rank, peer, options.communicator, theirs.sequence, host::describe(theirs.call));
}

void Audit::check_needs(int peer, const Departure& departure) const {
  const auto check = [&](const host::Queue& ours, uint64_t theirs, const char* what) {
    if (ours.issued <= theirs) return;
    fail(ncclRemoteError, "{} {} without its part in {} {} of rank {}", mesh_.describe(peer),
         spelled(departure.how), what, theirs, engine_.options().rank);
  };
  check(engine_.collectives(), departure.collectives, "collective");
  check(engine_.sends_to(peer), departure.receives_from_us, "Send");
  check(engine_.receives_from(peer), departure.sends_to_us, "Recv");
}

}  // namespace weft::comm
