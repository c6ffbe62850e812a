#pragma once

#include <deque>
#include <list>
#include <string>

#include "bootstrap/dialer.h"
#include "bootstrap/loop.h"
#include "bootstrap/message.h"
#include "bootstrap/secret.h"

namespace weft::bootstrap {

// A control connection. Each end proves that it knows the secret; until then nothing else is sent or
// believed. A dialer opens with a pass, so that the acceptor can tell a slow rank from a stranger.
class Channel {
 public:
  enum class Role : char { dialer = 'd', acceptor = 'a' };

  class Owner {
   public:
    virtual void on_proven(Channel& /*channel*/) {}
    virtual void on_message(Channel& channel, Message& message) = 0;
    virtual void on_lost(Channel& channel, const std::string& reason) = 0;
    virtual void on_exception(const Error& error) noexcept = 0;  // From any of the above.

   protected:
    ~Owner() = default;
  };

  Channel(Fd socket, Role role, const Secret& secret, Owner& owner);

  // It passes over dead ends, and calls again if it was so slow to show its pass that it was dropped as a
  // stranger.
  Channel(Dialer dialer, const Secret& secret, Owner& owner);

  // Takes in some of those who wait at a listener. The oldest strangers make room for them.
  static void accept_callers(int listener, const Addresses& own, std::list<Channel>& channels,
                             const Secret& secret, Owner& owner);

  // Ticks them all, and forgets those that are closed, and strangers that have had their time.
  static void tend(std::list<Channel>& channels, Clock::time_point now) noexcept;

  // Never blocks. A broken connection shows when it is read, after what the peer had sent.
  void send(Message message);
  void close() { socket_.close(); }

  bool is_open() const { return socket_.is_open(); }
  bool is_proven() const { return stage_ == Stage::proven; }
  bool is_foreign() const { return stage_ >= Stage::foreign; }  // It answered, but not as one of this job.
  bool is_of_other_version() const { return stage_ == Stage::other_version; }  // But of this job.
  bool has_backlog() const { return !outbox_.empty(); }

  bool was_answered() const { return stage_ > Stage::greeting; }

  // It has shown its pass, and came only a moment ago.
  bool is_newcomer(Clock::time_point now) const;

  // Moves on from a silent address, and loses the connection if the other machine no longer answers.
  void tick(Clock::time_point now) noexcept;

  int rank = -1;  // At the other end, once the owner knows.

 private:
  enum class Stage { greeting, pass, proof, proven, foreign, other_version };
  struct Outgoing {
    std::string bytes;
    std::vector<Fd> descriptors;
    size_t sent = 0;
  };

  bool is_stranger() const { return role_ == Role::acceptor && is_open() && stage_ < Stage::proof; }
  void greet();
  void on_ready() noexcept;
  void flush();
  bool read_some();
  bool parse_greeting();
  bool parse_pass();
  bool parse_proof();
  bool parse_message();
  bool redial_or_lose(const std::string& reason, bool was_refused = false);
  bool go_on_or_lose(bool has_another_address);
  bool redial();
  bool lose(const std::string& reason);
  bool reject(const std::string& reason);
  bool reject_version();
  Secret proof_by(Role role) const;

  Owner& owner_;
  Role role_;
  Stage stage_ = Stage::greeting;
  Secret secret_;
  Secret nonce_ = random_secret();
  Secret peers_nonce_{};
  uint32_t peers_version_ = 0;
  std::optional<Dialer> dialer_;
  int redials_ = 0;
  bool has_new_socket_ = false;

  bool carries_descriptors_ = false;
  Clock::time_point opened_ = Clock::now();
  Clock::time_point next_network_check_;
  std::string inbox_;
  std::deque<std::vector<Fd>> descriptors_;  // For each message that was sent with some, those that came.
  std::deque<Outgoing> outbox_;
  std::deque<Outgoing> held_until_proven_;
  WatchedSocket socket_;
};

}  // namespace weft::bootstrap
