#include "bootstrap/root.h"

#include <sys/eventfd.h>

#include <algorithm>

#include "bootstrap/roster.h"
#include "bootstrap/tree.h"

namespace weft::bootstrap {
namespace {

// A refusal waits this long for ranks on their way, which would otherwise find nobody to tell them.
constexpr std::chrono::seconds kStragglerGrace{1};

constexpr std::chrono::milliseconds kPauseWhenFull{10};

// More ranks than this wait in the backlog, where they cost no descriptor.
constexpr int kMostNewcomers = 32;

}  // namespace

Clock::time_point deadline_after(int64_t patience_milliseconds) {
  constexpr int64_t kYear = 365LL * 24 * 60 * 60 * 1000;
  return Clock::now() + std::chrono::milliseconds(std::clamp<int64_t>(patience_milliseconds, 0, kYear));
}

Message Application::encode() const {
  Message message(Kind::join, rank, ranks, patience_milliseconds, terms, card, starts_plugins,
                  problem.has_value());
  if (problem) put_error(message, *problem);
  message.put(sponsor_port);
  return message;
}

Application Application::decode(Message& message) {
  Application application{message.take<int32_t>(),     message.take<int32_t>(),     message.take<int64_t>(),
                          message.take<std::string>(), message.take<std::string>(), message.take<bool>()};
  if (message.take<bool>()) application.problem = take_error(message);
  application.sponsor_port = message.take<uint16_t>();
  if (application.rank < 0 || application.rank >= application.ranks || application.ranks > kMostRanks) {
    fail(ncclInternalError, "rank {} of {} asked to join", application.rank, application.ranks);
  }
  return application;
}

Root::Root(Fd listener, const Secret& secret, Addresses own)
    : secret_(secret),
      own_(std::move(own)),
      listener_(std::move(listener), WatchedSocket::Interest::read, [this] { accept(); }) {
  spare_ = Fd(eventfd(0, EFD_CLOEXEC));
  if (!spare_) fail_system("start a rendezvous");
}

Root* Root::find(const Secret& secret) {
  for (const auto& client : LoopClient::released()) {
    auto* root = dynamic_cast<Root*>(client.get());
    if (root != nullptr && !root->concluded_ && same_secret(root->secret_, secret)) return root;
  }
  return nullptr;
}

void Root::give_up_on(int rank, const Error& error) {
  refuse(error);
  if (!cards_.contains(rank)) never_coming_.insert(rank);
}

void Root::desert(const Secret& secret, int rank) noexcept try {
  if (Root* root = find(secret); root != nullptr && !root->refusal_ && !root->cards_.contains(rank))
    root->give_up_on(rank, {ncclRemoteError, fmt::format("rank {} left before init was complete", rank)});
} catch (const std::exception&) {
  report(current_error());
}

void Root::dismiss(const Error& error) {
  refuse(error);
  conclude();
}

void Root::accept() noexcept {
  try {
    try {
      Channel::accept_callers(listener_.fd(), own_, channels_, secret_, *this);
    } catch (const Error& error) {
      fail(error.code(), "the process that hosts the rendezvous {}", error.what());
    }
  } catch (const std::exception&) {
    on_exception(current_error());
    spare_ = Fd();
    next_accept_ = Clock::now() + kPauseWhenFull;
    listener_.watch(WatchedSocket::Interest::none);
  }
}

// The ranks do not all fit, so each hears why as it comes, and leaves its place to the next.
void Root::make_room(Clock::time_point now) {
  tell_all(failure_message(*refusal_));
  channels_.remove_if([](const Channel& channel) { return channel.rank >= 0; });
  if (now >= *next_accept_) listener_.watch(WatchedSocket::Interest::read);
}

void Root::pace_arrivals(Clock::time_point now) {
  const auto is_newcomer = [&](const Channel& channel) { return channel.is_newcomer(now); };
  // After a refusal nobody moves on.
  const bool is_busy =
      !refusal_ && std::count_if(channels_.begin(), channels_.end(), is_newcomer) >= kMostNewcomers;
  listener_.watch(is_busy ? WatchedSocket::Interest::none : WatchedSocket::Interest::read);
}

void Root::on_message(Channel& channel, Message& message) {
  if (concluded_) return;
  const Kind kind = message.kind();
  if (channel.rank >= 0) {
    if (kind == Kind::moved) hear_move(channel, message);
    if (kind == Kind::ready && introduced_) hear_report(message);
    if (kind != Kind::follower_lost) return;
    const auto rank = message.take<int32_t>();
    return lose(rank, message.take<std::string>());
  }
  if (kind != Kind::join || introduced_) return;
  Application application = Application::decode(message);
  channel.rank = application.rank;
  ++arrivals_;
  expected_ = std::max(expected_, application.ranks);
  deadline_ = std::min(deadline_, deadline_after(application.patience_milliseconds));
  const uint16_t sponsor_port = application.sponsor_port;
  admit(std::move(application));
  never_coming_.erase(channel.rank);
  if (!refusal_ && sponsor_port != 0) give_place(channel, sponsor_port);
  proceed();
}

void Root::proceed() {
  if (arrivals_ < expected_) return;
  if (refusal_) return conclude();
  if (moving_.empty()) introduce();
}

void Root::give_place(Channel& channel, uint16_t sponsor_port) {
  const Place sponsor = places_[place_above(static_cast<int>(places_.size()))];
  places_.push_back({channel.rank, sponsor_port, sponsor.depth + 1});
  if (sponsor.depth == 0) return;
  moving_.emplace(channel.rank, sponsor.rank);
  channel.send(Message(Kind::referral, sponsor.rank, sponsor.port, sponsor.depth, cards_.at(sponsor.rank)));
}

// One that cannot reach its sponsor stays. If either has died, the root hears of that by itself.
void Root::hear_move(Channel& channel, Message& move) {
  if (moving_.erase(channel.rank) == 0) return;
  if (move.take<bool>()) channel.close();
  proceed();
}

void Root::admit(Application application) {
  if (!first_) first_ = application;
  const int rank = application.rank;
  if (application.starts_plugins) starting_plugins_.insert(rank);
  if (application.problem) {
    refuse(rank, *application.problem);
  } else if (application.ranks != first_->ranks) {
    refuse({ncclInvalidUsage, fmt::format("ranks disagree on nranks: rank {} gave {} and rank {} gave {}",
                                          first_->rank, first_->ranks, rank, application.ranks)});
  } else if (!cards_.emplace(rank, std::move(application.card)).second) {
    refuse(
        {ncclInvalidUsage, fmt::format("two callers both joined as rank {} of {}", rank, application.ranks)});
  } else if (application.terms != first_->terms) {
    refuse({ncclInvalidUsage, fmt::format("ranks disagree on settings: rank {} has {} and rank {} has {}",
                                          first_->rank, first_->terms, rank, application.terms)});
  }
}

void Root::hear_report(Message& report) {
  const auto has_problem = report.take<bool>();
  const auto rank = report.take<int32_t>();
  starting_plugins_.erase(rank);
  if (has_problem) refuse(rank, take_error(report));
  if (refusal_ || starting_plugins_.empty()) conclude();
}

void Root::on_lost(Channel& channel, const std::string& reason) {
  if (channel.is_of_other_version() && !introduced_ && !concluded_) {
    if (!refusal_) refusal_.emplace(ncclInvalidUsage, "a rank has another release of Weft: " + reason);
    if (++arrivals_ == expected_) conclude();
  }
  lose(channel.rank, reason);
}

void Root::lose(int rank, const std::string& reason) {
  const auto card = cards_.find(rank);
  if (card == cards_.end()) return;  // It has not applied, or has been refused.
  refuse({ncclRemoteError, fmt::format("rank {} on {} left before init was complete: {}", rank,
                                       Card::decode(card->second).placement.host_name, reason)});
}

void Root::on_exception(const Error& error) noexcept { refuse(error); }

void Root::refuse(const Error& error) {
  if (refusal_) return;
  refusal_ = error;
  deadline_ = std::min(deadline_, introduced_ ? Clock::now() : Clock::now() + kStragglerGrace);
}

// The ranks yet to come must hear of it too. It is for this rank's patience to bound the wait for them.
void Root::refuse(int rank, const Error& problem) {
  if (!refusal_) refusal_.emplace(problem.code(), fmt::format("rank {}: {}", rank, problem.what()));
}

Error Root::name_the_missing() const {
  if (introduced_) {
    return {ncclTimeout,
            fmt::format("init waited for WEFT_INIT_TIMEOUT, and rank {} was still starting its plugins",
                        *starting_plugins_.begin())};
  }
  std::vector<int> missing;
  for (int rank = 0; rank < expected_; ++rank) {
    if (!cards_.contains(rank)) missing.push_back(rank);
  }
  if (missing.empty()) {
    return {ncclTimeout, fmt::format("init waited for WEFT_INIT_TIMEOUT, and rank {} was still calling rank "
                                     "{}: one of them is stopped, or cannot be reached",
                                     moving_.begin()->first, moving_.begin()->second)};
  }
  return {ncclTimeout, fmt::format("init waited for WEFT_INIT_TIMEOUT, and {} of {} ranks did not join: {}",
                                   missing.size(), expected_, list_ranks(missing))};
}

void Root::introduce() {
  introduced_ = true;
  concluded_ = starting_plugins_.empty();
  // First, so that a rank which goes on to another init at this address cannot reach this root.
  listener_.close();
  Message roster(Kind::roster, concluded_, random_secret());
  for (const auto& [rank, card] : cards_) roster.put(card);
  tell_all(roster);
}

void Root::conclude() {
  concluded_ = true;
  listener_.close();
  tell_all(refusal_ ? failure_message(*refusal_) : Message(Kind::ready));
}

void Root::tell_all(const Message& message) {
  for (Channel& channel : channels_) {
    if (channel.rank >= 0) channel.send(message.copy());
  }
}

void Root::tick(Clock::time_point now) noexcept {
  Channel::tend(channels_, now);
  try {
    const bool rest_is_in = refusal_ && expected_ > 0 && arrivals_ + std::ssize(never_coming_) >= expected_;
    if (!concluded_ && (now >= deadline_ || rest_is_in)) {
      if (!refusal_) refusal_ = name_the_missing();
      conclude();
    }
    if (!concluded_) next_accept_ ? make_room(now) : pace_arrivals(now);
  } catch (const std::exception&) {  // The ranks find their connections closed.
    report(current_error());
  }
  if (concluded_)
    channels_.remove_if([](const Channel& channel) { return channel.rank < 0 || !channel.has_backlog(); });
}

}  // namespace weft::bootstrap
