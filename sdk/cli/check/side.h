#pragma once

#include <sys/types.h>

#include <deque>
#include <optional>
#include <string>

#include "check/trial.h"
#include "check/wire.h"
#include "run/descendants.h"

namespace weft::cli::conformance {

// Where one of a rule's two processes runs: here, or on another machine.
class Side {
 public:
  virtual ~Side() = default;

  virtual void send(const Note& note) = 0;
  virtual std::optional<Note> receive() = 0;
  virtual int fd() const = 0;
};

// Starts and stops workers as it is told, and reports their deaths. Whatever processes a plugin starts end
// with the last worker.
class LocalSide final : public Side {
 public:
  explicit LocalSide(std::string library);
  ~LocalSide() override;

  void send(const Note& note) override;
  std::optional<Note> receive() override;
  int fd() const override { return wire_.fd(); }

 private:
  LastWords& last_words() const { return *reinterpret_cast<LastWords*>(shared_.data()); }
  std::string activity() const;
  void start(const std::string& symbol, int rank);
  bool has_ended() const;
  int reap();
  void report_death(int wait_status);

  static inline int workers_ = 0;

  std::string library_;
  Descendants descendants_;
  Mapping shared_;
  pid_t worker_ = 0;
  Wire wire_{Fd()};
  std::deque<Note> own_notes_;
};

}  // namespace weft::cli::conformance
