#pragma once

#include <memory>
#include <optional>

#include "bootstrap/job_id.h"
#include "bootstrap/root.h"
#include "bootstrap/roster.h"

namespace weft::bootstrap {

// A rank's side of the meeting at the root.
class Rendezvous final : Channel::Owner {
 public:
  struct Outcome {
    Roster roster;
    Secret secret;  // This communicator's own, even where several share an id.
  };

  Rendezvous(const JobId& id, Application application, Clock::time_point deadline);

  // Call on every tick. Gives the outcome once, when it has come, and throws if the meeting has failed.
  std::optional<Outcome> poll(Clock::time_point now);

  // For a rank that applied with `starts_plugins`.
  void report_plugins(const std::optional<Error>& problem);

  // The outcome has come, and every rank has started its plugins.
  bool is_over() const { return is_over_; }

 private:
  void on_proven(Channel& channel) override;
  void on_message(Channel& channel, Message& message) override;
  void on_lost(Channel& channel, const std::string& reason) override;
  void on_exception(const Error& error) noexcept override { error_ = error; }

  void dial();

  JobId id_;
  Application application_;
  Clock::time_point deadline_;
  Clock::time_point next_dial_;
  std::string last_reason_ = "it does not answer";
  bool address_was_taken_ = false;
  bool has_roster_ = false;
  bool has_reported_ = false;
  bool is_over_ = false;
  std::optional<Outcome> outcome_;
  std::optional<Error> error_;
  std::optional<Channel> channel_;
};

}  // namespace weft::bootstrap
