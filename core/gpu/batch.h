#pragma once

#include <span>

#include "gpu/engine.h"

namespace weft::gpu {

// The calls of a group, on their way to one launch for each device.
class Batch {
 public:
  // Plans the call, and changes nothing yet. What it is given must outlive the batch. The trace may be null.
  // A send to oneself stands for its receive too, and has that one's buffer as its output.
  void add(Engine& engine, const host::Call& call, Stream stream, std::unique_ptr<host::CallTrace>& trace);

  // Gives the calls their places in the order. From then on `launch` must follow.
  void issue();

  // Whether `launch` would wait for no peer.
  bool is_linked() noexcept;

  // Makes the links and enqueues the kernels. An error fails the communicators that it befalls, and is thrown
  // once the others have had their turn.
  void launch();

 private:
  struct Entry {
    Engine* engine;
    const host::Call* call;
    Destination to;
    host::Plan plan;
    std::unique_ptr<host::CallTrace>* trace;  // Taken, if it is to hear from the kernel.
    uint32_t forgone_before = 0;
    Pinned stamps;
  };
  using Entries = std::span<Entry>;

  static bool has_links(const Entry& entry, Clock::duration waited) noexcept;
  void await_links();
  static void launch_together(Entries entries);
  static Work work_for(Entry& entry, std::vector<Owned>& held);
  static int room_for_blocks(std::span<Engine* const> engines);

  std::vector<Entry> entries_;
};

}  // namespace weft::gpu
