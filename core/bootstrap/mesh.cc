#include "bootstrap/mesh.h"

#include <algorithm>
#include <set>

namespace weft::bootstrap {
namespace {

// The lower of two neighbours dials. If it is this late the higher one dials too, in case it has died.
constexpr std::chrono::milliseconds kDialBackAfter{500};

std::vector<int> neighbours_of(int rank, int ranks) {
  std::set<int> found;
  for (int distance = 1; distance < ranks; distance *= 2) {
    found.insert({(rank + distance) % ranks, (rank + ranks - distance) % ranks});
  }
  return {found.begin(), found.end()};
}

}  // namespace

Mesh::Mesh(int rank, int ranks, Clock::duration patience, Failure& failure, Delegate& delegate)
    : rank_(rank),
      failure_(failure),
      delegate_(delegate),
      deadline_(Clock::now() + patience),
      neighbours_(neighbours_of(rank, ranks)) {}

void Mesh::apply(const JobId& id, Application application, Card card) {
  if (!is_joining()) return;
  first_meeting_ = id.root;
  // Early callers wait in the backlog: the secret comes with the roster.
  const auto add_listener = [this](Fd socket) {
    if (socket)
      listeners_.emplace_back(std::move(socket), WatchedSocket::Interest::none, [this] { accept(); });
  };
  if (application.ranks > 1) {
    try {
      own_ = own_addresses(id.root);
      Fd tcp = listen_tcp(own_);
      card.address = own_.front().with_port(SocketAddress::local_end_of(tcp.get()).port());
      card.other_addresses = OtherAddresses::among(own_);
      card.local_name = first_word(random_secret());
      add_listener(std::move(tcp));
      add_listener(listen_local(card.local_name));
    } catch (const Error& error) {
      application.problem = error;
    }
  }
  application.card = card.encode();
  rendezvous_.emplace(id, std::move(application), own_, deadline_);
  applied_ = true;
}

std::string Mesh::describe(int rank) const {
  if (roster_.empty()) return fmt::format("rank {}", rank);
  return fmt::format("rank {} on {}", rank, roster_[rank].placement.host_name);
}

std::string Mesh::describe_way(const std::vector<int>& ranks) const {
  std::string text;
  for (const int rank : ranks) text += (text.empty() ? "" : " or ") + describe(rank);
  return text;
}

Mesh::Presence Mesh::presence(int neighbour) {
  const Peer& peer = peers_[neighbour];
  if (peer.said_goodbye) return Presence::left;
  return peer.heard && peer.channel == nullptr ? Presence::lost : Presence::connected;
}

void Mesh::tick(Clock::time_point now) noexcept {
  Channel::tend(channels_, now);
  if (left_ || failure_.raised()) return;
  try {
    if (!applied_ && now > deadline_)
      fail(ncclTimeout,
           "init waited for WEFT_INIT_TIMEOUT, and rank {} was still starting its net plugin or device",
           rank_);
    if (!applied_) return;
    if (rendezvous_ && !attend_rendezvous(now)) return;
    if (!connected_) await_neighbours(now);
    delegate_.on_tick(now);
  } catch (const std::exception&) {
    fail_all(current_error());
  }
}

// Returns whether it is over.
bool Mesh::attend_rendezvous(Clock::time_point now) {
  if (auto outcome = rendezvous_->poll(now)) {
    roster_ = std::move(outcome->roster);
    secret_ = outcome->secret;
    delegate_.on_roster();
  }
  if (!rendezvous_->is_over()) return false;
  rendezvous_.reset();
  rendezvous_end_ = now;
  for (WatchedSocket& listener : listeners_) listener.watch(WatchedSocket::Interest::read);
  return true;
}

void Mesh::report_plugins(const std::optional<Error>& problem) {
  if (rendezvous_) rendezvous_->report_plugins(problem);
}

void Mesh::await_neighbours(Clock::time_point now) {
  bool all_heard = true;
  for (const int neighbour : neighbours_) {
    const Peer& peer = peers_[neighbour];
    if (peer.heard) continue;
    all_heard = false;
    if (peer.channel == nullptr && (neighbour > rank_ || now - rendezvous_end_ > kDialBackAfter))
      dial(neighbour);
    if (now > std::max(deadline_, rendezvous_end_ + 4 * kDialBackAfter)) {
      fail(ncclTimeout, "init waited for WEFT_INIT_TIMEOUT, and {} did not answer at {}", describe(neighbour),
           roster_[neighbour].address.text());
    }
  }
  if (all_heard) complete_init();
}

void Mesh::complete_init() {
  if (!std::exchange(connected_, true)) delegate_.on_connected();
}

Channel& Mesh::dial(int peer) {
  const Card& card = roster_[peer];
  const bool is_here = card.placement.host == roster_[rank_].placement.host;
  Channel& channel = channels_.emplace_back(Dialer(card.other_addresses.after(card.address), own_,
                                                   is_here ? std::optional(card.local_name) : std::nullopt),
                                            secret_, static_cast<Owner&>(*this));
  channel.rank = peer;
  channel.send(Message(Kind::hello, rank_));
  peers_[peer].channel = &channel;
  peers_[peer].only_watched = false;
  return channel;
}

Channel& Mesh::reach(int peer) {
  Peer& known = peers_[peer];
  if (known.channel != nullptr) return *known.channel;
  Channel& channel = dial(peer);
  known.only_watched = true;
  return channel;
}

void Mesh::accept() noexcept {
  try {
    for (const WatchedSocket& listener : listeners_) {
      const bool is_tcp = &listener == &listeners_.front();
      Channel::accept_callers(listener.fd(), is_tcp ? own_ : Addresses(), channels_, secret_, *this);
    }
  } catch (const std::exception&) {
    fail_all(current_error());
    for (WatchedSocket& listener : listeners_) listener.close();
  }
}

void Mesh::send(int peer, Message message) {
  if (left_ || failure_.raised()) return;
  Peer& known = peers_[peer];
  if (known.said_goodbye) return;
  reach(peer).send(std::move(message));
  known.only_watched = false;
}

void Mesh::tell(int peer, Message message) {
  if (!left_) reach(peer).send(std::move(message));
}

bool Mesh::answer(int peer, Message message) {
  if (left_) return false;
  Channel* const chosen = peers_[peer].for_answers;
  if (chosen != nullptr) chosen->send(std::move(message));
  return chosen != nullptr;
}

void Mesh::watch(const std::vector<int>& peers) {
  for (const int peer : peers) {
    if (peer != rank_ && !left_) reach(peer);
  }
}

void Mesh::stop_joining(const Error& error) noexcept {
  if (!is_joining()) return;
  fail_all(error);
  listeners_.clear();
  rendezvous_.reset();
}

void Mesh::halt(std::function<Message(int peer)> notice) {
  notice_ = std::move(notice);
  for (Channel& channel : channels_) {
    if (channel.rank >= 0) channel.send(notice_(channel.rank));
  }
}

bool Mesh::tell_neighbours(const Message& message) {
  bool told_all = true;
  for (const int neighbour : neighbours_) {
    Channel* channel = peers_[neighbour].channel;
    if (channel == nullptr) continue;
    if (channel->has_backlog()) {
      told_all = false;
    } else {
      channel->send(message.copy());
    }
  }
  return told_all;
}

void Mesh::on_message(Channel& channel, Message& message) {
  // The acceptor answers a hello, so a rank that has been heard knows who we are and will get our goodbye.
  if (message.kind() == Kind::hello) {
    const auto rank = message.take<int32_t>();
    if (rank < 0 || rank >= std::ssize(roster_) || rank == rank_ ||
        (channel.rank >= 0 && rank != channel.rank))
      fail(ncclInternalError, "a peer of rank {} calls itself rank {}", rank_, rank);
    if (channel.rank < 0) channel.send(Message(Kind::hello, rank_));
    channel.rank = rank;
    Peer& peer = peers_[rank];
    peer.heard = true;
    if (peer.channel == nullptr) peer.channel = &channel;
    if (peer.for_answers == nullptr) peer.for_answers = &channel;
    if (told_) channel.send(told_->copy());
    if (notice_) channel.send(notice_(rank));
    return;
  }
  if (channel.rank < 0) return;
  if (message.kind() == Kind::question || message.kind() == Kind::answer)
    return delegate_.on_census(channel.rank, message);
  if (message.kind() >= Kind::place_wanted) {
    if (kin_ != nullptr) kin_->on_message(channel.rank, message);
    return;
  }
  if (message.kind() == Kind::goodbye && std::exchange(peers_[channel.rank].said_goodbye, true)) return;
  if (message.kind() == Kind::goodbye) lost_.insert(channel.rank);
  if (failure_.raised()) return;
  if (message.kind() == Kind::failure) {
    const Error error = take_error(message);
    // What befell a rank after its init is no failure of ours, however slow we are.
    if (message.take<bool>()) complete_init();
    take_lost(message);
    return spread(error, error);
  }
  try {
    delegate_.on_message(channel.rank, message);
  } catch (const std::exception&) {  // Here, so that the channel goes on to any messages for the kin.
    fail_all(current_error());
  }
}

void Mesh::on_lost(Channel& channel, const std::string& reason) {
  if (channel.rank < 0) return;
  Peer& peer = peers_[channel.rank];
  if (peer.channel == &channel) peer.channel = nullptr;
  if (peer.for_answers == &channel) peer.for_answers = nullptr;
  // A goodbye may still be on its way over a second connection.
  const auto is_second = [&](const Channel& other) { return other.rank == channel.rank && other.is_open(); };
  if (std::any_of(channels_.begin(), channels_.end(), is_second)) return;
  lost_.insert(channel.rank);
  const std::string who = describe(channel.rank);
  const Error error(ncclRemoteError,
                    peer.said_goodbye ? fmt::format("{} has left the communicator", who)
                    : peer.heard      ? fmt::format("{} has died or is cut off: {}", who, reason)
                                 : fmt::format("{} has left or died, or cannot be reached at {}: {}. {}", who,
                                               roster_[channel.rank].address.text(), reason,
                                               detail::kRemedyForUnreachable));
  if (!peer.said_goodbye && (peer.heard || !peer.only_watched)) {
    if (peer.heard) complete_init();
    fail_all(error);
  }
  if (kin_ != nullptr) kin_->on_gone(channel.rank, error);
}

void Mesh::take_lost(Message& message) {
  for (const int32_t rank : message.take<std::vector<int32_t>>()) {
    if (rank < 0 || rank >= std::ssize(roster_)) fail(ncclInternalError, "a peer has lost a rank {}", rank);
    lost_.insert(rank);
  }
}

void Mesh::fail_all(const Error& error) noexcept {
  try {
    // These already name whoever is at fault; any other error is this rank's own.
    const bool shared =
        error.code() == ncclInvalidUsage || error.code() == ncclRemoteError || error.code() == ncclTimeout;
    spread(error, shared
                      ? error
                      : Error(ncclRemoteError, fmt::format("{} failed: {}", describe(rank_), error.what())));
  } catch (const std::exception&) {  // The others learn of it when this rank leaves.
    failure_.raise(error);
  }
}

void Mesh::spread(const Error& ours, const Error& theirs) {
  if (failure_.raised()) return;
  // The others first: once the failure is raised, this process may end at any moment.
  told_ = failure_message(theirs);
  told_->put(connected_);
  told_->put(lost_);
  for (Channel& channel : channels_) {
    if (channel.rank >= 0) channel.send(told_->copy());
  }
  failure_.raise(ours);
}

void Mesh::leave(const std::function<Message(int peer)>& goodbye) noexcept {
  if (std::exchange(left_, true)) return;
  try {
    for (Channel& channel : channels_) {
      if (channel.rank >= 0) channel.send(goodbye(channel.rank));
    }
  } catch (const std::exception&) {  // The others take this rank for dead.
    report(current_error());
  }
  peers_.clear();
  channels_.clear();
  listeners_.clear();
  rendezvous_.reset();
}

}  // namespace weft::bootstrap
