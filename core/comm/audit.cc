#include "comm/audit.h"

#include "base/log.h"

namespace weft::comm {
namespace {

using bootstrap::Kind;
using bootstrap::Message;

constexpr std::chrono::milliseconds kReportInterval{400};

const char* spelled(Farewell how) {
  if (how == Farewell::destroyed) return "destroyed its communicator";
  if (how == Farewell::revoked) return "revoked its communicator";
  return how == Farewell::exited ? "exited" : "aborted its communicator";
}

}  // namespace

void compare_names(const bootstrap::Roster& roster) {
  for (size_t rank = 1; rank < roster.size(); ++rank) {
    if (roster[rank].communicator == roster[0].communicator) continue;
    return log::warn("ranks disagree on commName: rank 0 gave {:?} and rank {} gave {:?}. Init goes on",
                     roster[0].communicator, rank, roster[rank].communicator);
  }
}

// With all the calls that are remembered: the peer may be stuck in an earlier one, and this rank will not be
// there to compare it.
Message Audit::goodbye(Kind kind, int peer, Farewell how) const {
  Message message(kind, how, ledger_.collectives().completed.load(), ledger_.sends_to(peer).completed.load(),
                  ledger_.receives_from(peer).completed.load());
  message.put(ledger_.history().since(0));
  return message;
}

void Audit::on_message(int peer, Message& message) {
  if (message.kind() != Kind::latest_call) {
    departures_[peer] = {message.take<Farewell>(), message.take<uint64_t>(), message.take<uint64_t>(),
                         message.take<uint64_t>()};
  }
  // The oldest stay, since this rank may be stuck in one of them.
  Calls& calls = awaiting_comparison_[peer];
  calls.resize(std::min(calls.size(), host::CallHistory::kLength));
  for (const auto& call : message.take<Calls>()) {
    if (calls.empty() || call.sequence > calls.back().sequence) calls.push_back(call);
  }
}

void Audit::tick(Clock::time_point now) {
  const uint64_t begun = ledger_.history().recorded();
  for (auto& [peer, calls] : awaiting_comparison_) {
    auto call = calls.begin();
    for (; call != calls.end() && call->sequence < begun; ++call) compare(peer, *call);
    calls.erase(calls.begin(), call);
  }
  for (const auto& [peer, departure] : departures_) check_needs(peer, departure);
  if (begun == reported_ || now < next_report_) return;
  if (mesh_.tell_neighbours(Message(Kind::latest_call, ledger_.history().since(reported_))))
    reported_ = begun;
  next_report_ = now + kReportInterval;
}

void Audit::compare(int peer, const host::CallHistory::Entry& theirs) const {
  const auto ours = ledger_.history().find(theirs.sequence);
  if (!ours || ours->digest == theirs.digest) return;
  const host::Ledger::Options& options = ledger_.options();
  ledger_.check().expect_same(ours->call, peer, theirs.call);
  fail(ncclInvalidUsage, "rank {} and rank {} of communicator {} disagree on a collective before call {}, {}",
       options.rank, peer, options.communicator, theirs.sequence, host::describe(theirs.call));
}

void Audit::check_needs(int peer, const Departure& departure) const {
  const auto check = [&](const host::Queue& ours, uint64_t theirs, const char* what) {
    if (ours.issued <= theirs) return;
    fail(ncclRemoteError, "{} {} without its part in {} {} of rank {}", mesh_.describe(peer),
         spelled(departure.how), what, theirs, ledger_.options().rank);
  };
  check(ledger_.collectives(), departure.collectives, "collective");
  check(ledger_.sends_to(peer), departure.receives_from_us, "Send");
  check(ledger_.receives_from(peer), departure.sends_to_us, "Recv");
  if (departure.how == Farewell::interrupted)
    fail(ncclRemoteError, "{} {} in the middle of a call", mesh_.describe(peer), spelled(departure.how));
}

}  // namespace weft::comm
