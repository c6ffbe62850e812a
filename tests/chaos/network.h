// Machines that can be cut off. Failures throw.
#pragma once

#include <string>

#include "base/memory.h"
#include "support/cluster.h"

namespace weft::test {

// From now on the calling thread finds them empty, and may mount what it likes.
void hide_folders(std::initializer_list<const char*> folders);

// Moves the process to a machine with only a loopback device, an empty /dev/shm and no services in /run.
void enter_empty_machine();

// This process's machine and a second one, with a cable between them. Each has its address on `lo`.
class TwoMachines {
 public:
  TwoMachines();

  // For a child process.
  void move_to_the_far_one() const;

  // Packets vanish, as when a switch fails.
  static void cut_silently();
  // Neither has a route any more.
  static void unplug();

 private:
  Fd far_;
};

}  // namespace weft::test
