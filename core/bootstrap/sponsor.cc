#include "bootstrap/sponsor.h"

#include <algorithm>

namespace weft::bootstrap {

Sponsor::Sponsor(Addresses own, const Secret& secret, Upstream& upstream)
    : own_(std::move(own)),
      secret_(secret),
      upstream_(upstream),
      listener_(listen_tcp(own_), WatchedSocket::Interest::read, [this] { accept(); }) {}

void Sponsor::accept() noexcept {
  try {
    Channel::accept_callers(listener_.fd(), own_, channels_, secret_, *this);
  } catch (const std::exception&) {  // The callers stay with the root.
    listener_.close();
  }
}

void Sponsor::on_message(Channel& channel, Message& message) {
  if (channel.rank >= 0) return upstream_.pass_up(std::move(message));
  if (message.kind() != Kind::hello) return;
  channel.rank = message.take<int32_t>();
  channel.send(Message(Kind::hello));
}

void Sponsor::on_lost(Channel& channel, const std::string& reason) {
  if (channel.rank >= 0) upstream_.pass_up(Message(Kind::follower_lost, channel.rank, reason));
}

void Sponsor::pass_down(const Message& message) {
  listener_.close();
  for (Channel& channel : channels_) channel.rank >= 0 ? channel.send(message.copy()) : channel.close();
}

bool Sponsor::has_backlog() const {
  return std::any_of(channels_.begin(), channels_.end(),
                     [](const Channel& channel) { return channel.is_open() && channel.has_backlog(); });
}

void Sponsor::tick(Clock::time_point now) { Channel::tend(channels_, now); }

}  // namespace weft::bootstrap
