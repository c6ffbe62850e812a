#pragma once

#include <list>

#include "bootstrap/channel.h"

namespace weft::bootstrap {

// A rank's service to the root: it holds the connections of a few ranks that came after it, its followers,
// and passes on what they and the root have to tell each other.
class Sponsor final : Channel::Owner {
 public:
  class Upstream {
   public:
    virtual void pass_up(Message message) = 0;
    virtual void on_exception(const Error& error) noexcept = 0;

   protected:
    ~Upstream() = default;
  };

  Sponsor(Addresses own, const Secret& secret, Upstream& upstream);

  uint16_t port() const { return SocketAddress::local_end_of(listener_.fd()).port(); }

  // From the first on it takes no more followers, since they would have missed it.
  void pass_down(const Message& message);
  bool has_backlog() const;

  void tick(Clock::time_point now);

 private:
  void on_message(Channel& channel, Message& message) override;
  void on_lost(Channel& channel, const std::string& reason) override;
  void on_exception(const Error& error) noexcept override { upstream_.on_exception(error); }

  void accept() noexcept;

  Addresses own_;
  Secret secret_;
  Upstream& upstream_;
  std::list<Channel> channels_;
  WatchedSocket listener_;
};

}  // namespace weft::bootstrap
