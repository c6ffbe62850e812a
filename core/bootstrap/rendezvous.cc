#include "bootstrap/rendezvous.h"

#include "base/open_files.h"
#include "bootstrap/tree.h"

namespace weft::bootstrap {
namespace {

using namespace std::chrono_literals;

constexpr auto kRedialPause = 20ms;

// The root has the same deadline and can name the missing ranks, so its answer is worth a little more
// waiting.
constexpr auto kRootsLastWord = 1s;

// So is a sponsor's, which knows better than its followers who does not answer.
constexpr auto kSponsorsLastWord = 200ms;
constexpr int32_t kDeepest = 32;

// How long a rank that cannot join stays to tell the others why.
constexpr auto kPatienceWithAProblem = 30s;

std::string host_of(const JobId& id) {
  if (id.host < 0) return id.rank0_starts_root ? "rank 0" : "the id's maker";
  return fmt::format("rank {}{}{}", id.host, id.host_name.empty() ? "" : " on ", id.host_name);
}

}  // namespace

Rendezvous::Rendezvous(JobId id, Application application, Addresses own, Clock::time_point deadline)
    : id_(std::move(id)), application_(std::move(application)), own_(std::move(own)), deadline_(deadline) {
  try {
    if (!application_.problem && application_.ranks > kFanOut)
      application_.sponsor_port = followers_.emplace(own_, id_.secret, static_cast<Upstream&>(*this)).port();
  } catch (const Error& error) {
    application_.problem = error;
  }
  if (application_.problem) {
    application_.problem = naming_file_limit(*application_.problem);
    deadline_ = std::min(deadline_, Clock::now() + kPatienceWithAProblem);
  }
  if (id_.rank0_starts_root && application_.rank == 0) {
    // If the address is taken by a second rank 0, its root will tell everybody so.
    Fd listener = listen_tcp(id_.root);
    address_was_taken_ = !listener;
    if (listener)
      LoopClient::release(std::make_unique<Root>(std::move(listener), id_.secret, Addresses{id_.root}));
  }
  dial();
}

void Rendezvous::dial() {
  to_root_.emplace(
      id_.rank0_starts_root ? Dialer::to_users(id_.root) : Dialer(id_.others.after(id_.root), own_),
      id_.secret, static_cast<Owner&>(*this));
  next_dial_ = Clock::now() + kRedialPause;
  if (address_was_taken_) deadline_ = std::min(deadline_, Clock::now() + kRootsLastWord);
}

std::optional<Rendezvous::Outcome> Rendezvous::poll(Clock::time_point now) {
  to_root_->tick(now);
  if (to_sponsor_) to_sponsor_->tick(now);
  if (followers_) followers_->tick(now);
  if (error_) throw Error(*error_);
  const bool is_overdue = now > deadline_ + kRootsLastWord;
  if (has_last_word_ && is_overdue) followers_.reset();  // One of them is stopped.
  if (outcome_ || has_last_word_) return std::exchange(outcome_, std::nullopt);
  if (is_overdue) {
    if (application_.problem) throw Error(*application_.problem);
    if (address_was_taken_)
      fail_system("start the rendezvous at NCCL_COMM_ID=" + id_.root.text(), EADDRINUSE);
    give_up(
        {ncclTimeout, fmt::format("init waited for WEFT_INIT_TIMEOUT for the rendezvous of {} at {}: {}",
                                  host_of(id_), id_.root.text(),
                                  has_moved_ ? sponsor_name_ + " has passed on no answer" : last_reason_)});
  }
  if (!upstream().is_open() && now >= next_dial_) dial();
  return std::nullopt;
}

void Rendezvous::report_plugins(const std::optional<Error>& problem) {
  has_reported_ = !problem;
  Message report(Kind::ready, problem.has_value(), application_.rank);
  if (problem) put_error(report, *problem);
  pass_up(std::move(report));
}

void Rendezvous::pass_up(Message message) {
  if (!has_last_word_) upstream().send(std::move(message));
}

void Rendezvous::on_proven(Channel& channel) {
  if (&channel != &*to_root_) return;
  last_reason_ = "it does not answer";
  application_.patience_milliseconds = (deadline_ - Clock::now()) / 1ms;
  channel.send(application_.encode());
}

void Rendezvous::on_message(Channel& channel, Message& message) {
  if (&channel != &upstream()) {  // The sponsor has taken this rank, and will pass on all that the root says.
    to_root_->send(Message(Kind::moved, true));
    to_root_->close();
    has_moved_ = true;
  } else if (message.kind() == Kind::referral && !to_sponsor_) {
    call_sponsor(message);
  } else {
    hear_outcome(message);
  }
}

void Rendezvous::call_sponsor(Message& referral) {
  const auto rank = referral.take<int32_t>();
  const auto port = referral.take<uint16_t>();
  deadline_ += std::clamp(referral.take<int32_t>(), 0, kDeepest) * kSponsorsLastWord;
  const Card card = Card::decode(referral.take<std::string>());
  sponsor_name_ = fmt::format("rank {} on {}", rank, card.placement.host_name);
  to_sponsor_.emplace(Dialer(card.other_addresses.after(card.address.with_port(port)), own_), id_.secret,
                      static_cast<Owner&>(*this));
  to_sponsor_->send(Message(Kind::hello, application_.rank));
}

void Rendezvous::hear_outcome(Message& message) {
  const Kind kind = message.kind();
  if (kind == Kind::failure) {
    upstream().close();
    give_up(take_error(message));
  }
  const bool is_last = kind != Kind::roster || message.take<bool>();
  if (is_last) upstream().close();
  if (kind != (has_roster_ ? Kind::ready : Kind::roster) || application_.problem ||
      (is_last && application_.starts_plugins && !has_reported_)) {
    fail(ncclInternalError, "the rendezvous at {} sent a message out of turn", id_.root.text());
  }
  if (followers_) followers_->pass_down(message);
  has_last_word_ = is_last;
  if (std::exchange(has_roster_, true)) return;
  Outcome outcome{.secret = message.take<Secret>()};
  for (int rank = 0; rank < application_.ranks; ++rank) {
    outcome.roster.push_back(Card::decode(message.take<std::string>()));
  }
  outcome_ = std::move(outcome);
}

void Rendezvous::on_lost(Channel& channel, const std::string& reason) {
  if (&channel != &upstream()) return pass_up(Message(Kind::moved, false));
  if (has_moved_)
    give_up({ncclRemoteError, fmt::format("{} left before init was complete: {}", sponsor_name_, reason)});
  const std::string remedy = channel.was_answered() ? "" : std::string(". ") + detail::kRemedyForUnreachable;
  last_reason_ = reason + remedy;
  if (channel.is_foreign())
    fail(ncclInvalidUsage, "cannot join the rendezvous at {}: {}", id_.root.text(), reason);
  if (id_.rank0_starts_root && !channel.is_proven()) return;  // Rank 0 may not have got there yet.
  if (application_.problem) throw Error(*application_.problem);
  give_up({ncclRemoteError, describe_loss(reason) + remedy});
}

std::string Rendezvous::describe_loss(const std::string& reason) const {
  if (id_.host >= 0) {
    return fmt::format("{} has died or is cut off, or its rendezvous at {} is over: {}", host_of(id_),
                       id_.root.text(), reason);
  }
  return fmt::format(
      "rank {} with nranks {} lost the rendezvous at {}: {}. Its process has ended, or it has already "
      "finished: a unique id serves one communicator, and all its ranks must give the same nranks",
      application_.rank, application_.ranks, id_.root.text(), reason);
}

// The followers hear why, or they would blame this rank.
void Rendezvous::give_up(const Error& error) {
  if (!std::exchange(has_last_word_, true) && followers_) followers_->pass_down(failure_message(error));
  throw Error(error);
}

void Rendezvous::on_exception(const Error& error) noexcept {
  if (!error_) error_ = error;
}

}  // namespace weft::bootstrap
