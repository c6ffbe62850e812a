#pragma once

#include <list>
#include <set>
#include <unordered_map>

#include "base/failure.h"
#include "bootstrap/rendezvous.h"

namespace weft::bootstrap {

// One rank's control connections: to the ranks 1, 2, 4, ... away, so that news reaches everybody whoever
// dies, and to any other rank that it has had to talk to. It decides who is dead: a rank whose connection
// ends without a goodbye.
class Mesh final : public LoopClient, Channel::Owner {
 public:
  // Called on the control thread, until the communicator fails. An exception fails it.
  class Delegate {
   public:
    virtual void on_roster() = 0;
    virtual void on_connected() = 0;  // To all neighbours: from now on a death is noticed.
    virtual void on_message(int peer, Message& message) = 0;
    virtual void on_tick(Clock::time_point now) = 0;
    virtual void on_census(int /*peer*/, Message& /*message*/) noexcept {}  // Also after a failure.

   protected:
    ~Delegate() = default;
  };

  // Makes children, also of a communicator that has failed. Called with the control lock.
  class Kin {
   public:
    virtual void on_message(int peer, Message& message) = 0;
    virtual void on_gone(int peer, const Error& error) = 0;  // It has died or left, and all it sent is in.

   protected:
    ~Kin() = default;
  };

  Mesh(int rank, int ranks, Clock::duration patience, Failure& failure, Delegate& delegate);

  // Fills in the card's addresses and starts to join, unless it is too late for that.
  void apply(const JobId& id, Application application, Card card);

  // These three need no lock once the roster has come.
  const Roster& roster() const { return roster_; }
  std::string describe(int rank) const;
  std::string describe_way(const std::vector<int>& ranks) const;  // Any of which may hold up a message.

  // Once the roster has come, this is the same on all ranks and unlike any other communicator's.
  uint64_t fingerprint() const { return first_word(derive(secret_, "fingerprint")); }

  enum class Presence : uint8_t { connected, left, lost };
  const std::vector<int>& neighbours() const { return neighbours_; }
  Presence presence(int neighbour);

  // A rank that applied with `starts_plugins` owes this after on_roster. No rank is connected until all have
  // reported, and a problem fails the init of them all.
  void report_plugins(const std::optional<Error>& problem);

  // Messages to one peer arrive in order. Those to a peer that has said goodbye are dropped.
  void send(int peer, Message message);

  // Skips those that are not reading, so that nothing piles up for a stopped rank.
  // Returns whether it skipped none.
  bool tell_neighbours(const Message& message);

  // Raises the failure here and on every other rank.
  void fail_all(const Error& error) noexcept;

  // The ranks known to have died, left or been cut off. News of them travels with failures and refusals.
  const std::set<int>& lost() const { return lost_; }
  void take_lost(Message& message);

  void set_kin(Kin* kin) { kin_ = kin; }
  const SocketAddress& first_meeting() const { return first_meeting_; }

  // These three reach the kin of any other rank, whatever has failed. What is told to one peer
  // arrives in order. An answer may overtake that, and arrives even if this rank leaves at once, as do all
  // answers to that peer, in order. It needs a connection that is in use, and returns whether there was one.
  void tell(int peer, Message message);
  bool answer(int peer, Message message);
  void watch(const std::vector<int>& peers);  // For on_gone, even if they went long ago.

  // For a parent, which may outlive this. Stopping does nothing once init is over.
  std::weak_ptr<Mesh> weak() const { return self_; }
  bool is_joining() const { return !connected_ && !left_ && !failure_.raised(); }
  void stop_joining(const Error& error) noexcept;

  // Gives every peer the notice, also those that connect later, and stays in touch for the kin.
  void halt(std::function<Message(int peer)> notice);

  // Says goodbye on every connection and closes them all, waiting for nobody.
  void leave(const std::function<Message(int peer)>& goodbye) noexcept;

  void tick(Clock::time_point now) noexcept override;

 private:
  struct Peer {
    Channel* channel = nullptr;      // The one that we send on; two ranks may dial each other at once.
    Channel* for_answers = nullptr;  // The peer knows that it is ours, and reads it before it gives us up.
    bool heard = false;
    bool said_goodbye = false;
    bool only_watched = false;  // No call needs it, so it is no failure if it has left unheard.
  };

  void on_message(Channel& channel, Message& message) override;
  void on_lost(Channel& channel, const std::string& reason) override;
  void on_exception(const Error& error) noexcept override { fail_all(error); }

  void accept() noexcept;
  bool attend_rendezvous(Clock::time_point now);
  void await_neighbours(Clock::time_point now);
  void complete_init();
  Channel& dial(int peer);
  Channel& reach(int peer);
  void spread(const Error& ours, const Error& theirs);

  int rank_;
  Failure& failure_;
  Delegate& delegate_;
  Kin* kin_ = nullptr;
  std::shared_ptr<Mesh> self_{this, [](Mesh*) {}};
  SocketAddress first_meeting_;
  Clock::time_point deadline_;
  Clock::time_point rendezvous_end_;
  Addresses own_;
  Roster roster_;
  Secret secret_{};
  std::vector<int> neighbours_;
  bool applied_ = false;
  bool connected_ = false;
  bool left_ = false;
  std::optional<Message> told_;  // The failure as the other ranks are to hear it.
  std::function<Message(int peer)> notice_;
  std::set<int> lost_;
  std::unordered_map<int, Peer> peers_;
  std::list<WatchedSocket> listeners_;
  std::list<Channel> channels_;
  std::optional<Rendezvous> rendezvous_;
};

}  // namespace weft::bootstrap
