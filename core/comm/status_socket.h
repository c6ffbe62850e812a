#pragma once

#include <list>
#include <optional>
#include <string>

#include "bootstrap/loop.h"

namespace weft::comm {

// Where `weft status` asks. Only the process's own user is answered. Nothing that an asker does or fails to
// do is an error, and what it can take of descriptors, memory and time is bounded. Requires the control lock.
class StatusSocket {
 public:
  using Sink = std::function<void(const std::string& report)>;
  using Ask = std::function<void(uint64_t id, const Sink& sink)>;

  // If there is no socket to be had, it does nothing.
  StatusSocket(uint64_t process, Ask ask);

  void tick(Clock::time_point now) noexcept;

 private:
  class Asker;

  void accept() noexcept;

  Ask ask_;
  std::list<std::shared_ptr<Asker>> askers_;
  Clock::time_point deaf_until_;
  std::optional<bootstrap::WatchedSocket> listener_;
};

}  // namespace weft::comm
