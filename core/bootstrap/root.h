#pragma once

#include <list>
#include <map>
#include <optional>
#include <set>

#include "bootstrap/channel.h"

namespace weft::bootstrap {

inline constexpr int32_t kMostRanks = 1 << 18;

// When a peer's patience runs out, whatever number it gave.
Clock::time_point deadline_after(int64_t patience_milliseconds);

// A rank's request to join.
struct Application {
  int32_t rank = 0;
  int32_t ranks = 0;
  int64_t patience_milliseconds = 0;
  std::string terms;             // Settings on which all ranks must agree.
  std::string card;              // For the roster.
  bool starts_plugins = false;   // Once it has the roster. All ranks wait to hear how that went.
  std::optional<Error> problem;  // A rank that cannot take part still comes, so that the others hear why.
  uint16_t sponsor_port = 0;     // Where it takes followers, at the addresses on its card.

  Message encode() const;
  static Application decode(Message& message);
};

// Introduces the ranks to each other, or tells them all why it cannot, and ends. It keeps connections to the
// first few that come. Each later one is referred to an earlier one, its sponsor, so the ranks wait in a
// tree: the roster spreads down it, and every rank's death is noticed by those next to it.
class Root final : public LoopClient, Channel::Owner {
 public:
  Root(Fd listener, const Secret& secret, Addresses own);

  // The root of that secret, if it is in this process and has yet to give its last word.
  static Root* find(const Secret& secret);

  // These tell the ranks why they cannot meet. The first two wait a moment for those on their way.
  void refuse(const Error& error);
  void give_up_on(int rank, const Error& error);
  void dismiss(const Error& error);

  // For a rank whose init has ended. A root in its process would wait for ever for one that never came.
  static void desert(const Secret& secret, int rank) noexcept;

  void tick(Clock::time_point now) noexcept override;
  bool finished() const override { return !listener_.is_open() && channels_.empty(); }

 private:
  void on_message(Channel& channel, Message& message) override;
  void on_lost(Channel& channel, const std::string& reason) override;
  void on_exception(const Error& error) noexcept override;

  void accept() noexcept;
  void make_room(Clock::time_point now);
  void admit(Application application);
  void pace_arrivals(Clock::time_point now);
  void give_place(Channel& channel, uint16_t sponsor_port);
  void hear_move(Channel& channel, Message& move);
  void hear_report(Message& report);
  void lose(int rank, const std::string& reason);
  void proceed();
  void refuse(int rank, const Error& problem);
  void introduce();
  void conclude();
  void tell_all(const Message& message);
  Error name_the_missing() const;

  struct Place {
    int32_t rank;
    uint16_t port;
    int32_t depth;
  };

  Secret secret_;
  Addresses own_;
  std::optional<Application> first_;
  std::map<int, std::string> cards_;
  std::vector<Place> places_{Place{}};  // Of the tree. The first is the root's.
  std::map<int, int> moving_;           // The sponsors of the ranks that have yet to reach them.
  int arrivals_ = 0;
  int expected_ = 0;
  std::optional<Error> refusal_;
  std::set<int> starting_plugins_;
  std::set<int> never_coming_;
  bool introduced_ = false;
  bool concluded_ = false;
  Clock::time_point deadline_ = Clock::time_point::max();
  Fd spare_;                                      // Lets it say so when the process has no descriptor left.
  std::optional<Clock::time_point> next_accept_;  // Set once that has happened.
  std::list<Channel> channels_;
  WatchedSocket listener_;
};

}  // namespace weft::bootstrap
