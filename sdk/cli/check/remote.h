// A check that spans two machines. The side that connects is the referee; the other lends it a worker.
#pragma once

#include <string>

#include "check/side.h"

namespace weft::cli::conformance {

class RemoteSide final : public Side {
 public:
  // Keeps trying for `patience`, so that either side may be started first.
  RemoteSide(const std::string& address, Clock::duration patience);

  void send(const Note& note) override { wire_.send(note); }
  std::optional<Note> receive() override;
  int fd() const override { return wire_.fd(); }

 private:
  Wire wire_{Fd()};
};

// Serves one referee, and returns its exit status.
int lend_side(Side& local, const std::string& address, Clock::duration patience);

}  // namespace weft::cli::conformance
