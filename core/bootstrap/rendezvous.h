#pragma once

#include <memory>
#include <optional>

#include "bootstrap/job_id.h"
#include "bootstrap/root.h"
#include "bootstrap/roster.h"
#include "bootstrap/sponsor.h"

namespace weft::bootstrap {

// A rank's side of the meeting. It applies at the root, and waits there or with the sponsor that the root
// refers it to.
class Rendezvous final : Channel::Owner, Sponsor::Upstream {
 public:
  struct Outcome {
    Roster roster;
    Secret secret;  // This communicator's own, even where several share an id.
  };

  // `own` are the addresses on the application's card.
  Rendezvous(JobId id, Application application, Addresses own, Clock::time_point deadline);

  // Call on every tick. Gives the outcome once, when it has come, and throws if the meeting has failed.
  std::optional<Outcome> poll(Clock::time_point now);

  // For a rank that applied with `starts_plugins`.
  void report_plugins(const std::optional<Error>& problem);

  // The outcome has come, every rank has started its plugins, and the followers have been told.
  bool is_over() const { return has_last_word_ && !(followers_ && followers_->has_backlog()); }

 private:
  void on_proven(Channel& channel) override;
  void on_message(Channel& channel, Message& message) override;
  void on_lost(Channel& channel, const std::string& reason) override;
  void on_exception(const Error& error) noexcept override;
  void pass_up(Message message) override;

  void dial();
  void call_sponsor(Message& referral);
  void hear_outcome(Message& message);
  std::string describe_loss(const std::string& reason) const;
  [[noreturn]] void give_up(const Error& error);
  Channel& upstream() { return has_moved_ ? *to_sponsor_ : *to_root_; }

  JobId id_;
  Application application_;
  Addresses own_;
  Clock::time_point deadline_;
  Clock::time_point next_dial_;
  std::string last_reason_ = "it does not answer";
  std::string sponsor_name_;
  bool address_was_taken_ = false;
  bool has_moved_ = false;
  bool has_roster_ = false;
  bool has_reported_ = false;
  bool has_last_word_ = false;
  std::optional<Outcome> outcome_;
  std::optional<Error> error_;
  std::optional<Channel> to_root_;
  std::optional<Channel> to_sponsor_;
  std::optional<Sponsor> followers_;
};

}  // namespace weft::bootstrap
