#include "bootstrap/rendezvous.h"

#include "base/open_files.h"

namespace weft::bootstrap {
namespace {

using namespace std::chrono_literals;

constexpr auto kRedialPause = 20ms;

// The root has the same deadline and can name the missing ranks, so its answer is worth a little more
// waiting.
constexpr auto kRootsLastWord = 1s;

// How long a rank that cannot join stays to tell the others why.
constexpr auto kPatienceWithAProblem = 30s;

std::string host_of(const JobId& id) {
  if (id.host < 0) return id.rank0_starts_root ? "rank 0" : "the id's maker";
  return fmt::format("rank {}{}{}", id.host, id.host_name.empty() ? "" : " on ", id.host_name);
}

}  // namespace

Rendezvous::Rendezvous(const JobId& id, Application application, Clock::time_point deadline)
    : id_(id), application_(std::move(application)), deadline_(deadline) {
  if (application_.problem) {
    application_.problem = naming_file_limit(*application_.problem);
    deadline_ = std::min(deadline_, Clock::now() + kPatienceWithAProblem);
  }
  if (id_.rank0_starts_root && application_.rank == 0) {
    // If the address is taken by a second rank 0, its root will tell everybody so.
    Fd listener = listen_tcp(id_.root);
    address_was_taken_ = !listener;
    if (listener) LoopClient::release(std::make_unique<Root>(std::move(listener), id_.secret));
  }
  dial();
}

void Rendezvous::dial() {
  channel_.emplace([this] { return dial_tcp(id_.root, id_.rank0_starts_root); }, id_.secret,
                   static_cast<Owner&>(*this));
  next_dial_ = Clock::now() + kRedialPause;
  if (address_was_taken_) deadline_ = std::min(deadline_, Clock::now() + kRootsLastWord);
}

std::optional<Rendezvous::Outcome> Rendezvous::poll(Clock::time_point now) {
  channel_->check_network(now);
  if (error_) throw Error(*error_);
  if (outcome_ || is_over_) return std::exchange(outcome_, std::nullopt);
  if (now > deadline_ + kRootsLastWord) {
    if (application_.problem) throw Error(*application_.problem);
    if (address_was_taken_)
      fail_system("start the rendezvous at NCCL_COMM_ID=" + id_.root.text(), EADDRINUSE);
    fail(ncclTimeout, "init waited for WEFT_INIT_TIMEOUT for the rendezvous of {} at {}: {}", host_of(id_),
         id_.root.text(), last_reason_);
  }
  if (!channel_->is_open() && now >= next_dial_) dial();
  return std::nullopt;
}

void Rendezvous::report_plugins(const std::optional<Error>& problem) {
  has_reported_ = !problem;
  Message report(Kind::ready, problem.has_value());
  if (problem) put_error(report, *problem);
  channel_->send(std::move(report));
}

void Rendezvous::on_proven(Channel& channel) {
  application_.patience_milliseconds = (deadline_ - Clock::now()) / 1ms;
  channel.send(application_.encode());
}

void Rendezvous::on_message(Channel& channel, Message& message) {
  const Kind kind = message.kind();
  const bool is_last = kind != Kind::roster || message.take<bool>();
  if (is_last) channel.close();
  if (kind == Kind::failure) throw take_error(message);
  if (kind != (has_roster_ ? Kind::ready : Kind::roster) || application_.problem ||
      (is_last && application_.starts_plugins && !has_reported_)) {
    fail(ncclInternalError, "the rendezvous at {} sent a message out of turn", id_.root.text());
  }
  is_over_ = is_last;
  if (std::exchange(has_roster_, true)) return;
  Outcome outcome{.secret = message.take<Secret>()};
  for (int rank = 0; rank < application_.ranks; ++rank) {
    outcome.roster.push_back(Card::decode(message.take<std::string>()));
  }
  outcome_ = std::move(outcome);
}

void Rendezvous::on_lost(Channel& channel, const std::string& reason) {
  last_reason_ = reason;
  if (channel.is_foreign())
    fail(ncclInvalidUsage, "cannot join the rendezvous at {}: {}", id_.root.text(), reason);
  if (id_.rank0_starts_root && !channel.is_proven()) return;  // Rank 0 may not have got there yet.
  if (application_.problem) throw Error(*application_.problem);
  if (id_.host >= 0) {
    fail(ncclRemoteError, "{} has died or is cut off, or its rendezvous at {} is over: {}", host_of(id_),
         id_.root.text(), reason);
  }
  fail(ncclRemoteError,
       "rank {} with nranks {} lost the rendezvous at {}: {}. Its process has ended, or it has already "
       "finished: a unique id serves one communicator, and all its ranks must give the same nranks",
       application_.rank, application_.ranks, id_.root.text(), reason);
}

}  // namespace weft::bootstrap
