#pragma once

#include <map>
#include <mutex>
#include <vector>

#include "link/allocator.h"

namespace weft::host {

// A buffer on each rank of a communicator, as one of them knows it.
struct Window {
  // How puts reach one peer's buffer. That is settled before the first, so that none can overtake another.
  struct Target {
    enum class State : uint8_t { unknown, asked, open, withdrawn } state = State::unknown;
    Mapping memory;
    std::byte* first = nullptr;  // In that memory. Null where the data has to go through the link.
  };

  std::byte* first = nullptr;
  size_t bytes = 0;
  uint64_t handle = 0;
  uint64_t region = 0;          // Its registration, by which collectives read it in place.
  uint32_t number = 0;          // The same on all ranks, and never 0.
  std::vector<uint64_t> sizes;  // Of each rank's buffer.
  std::shared_ptr<const link::Allocation> allocation;  // If peers can map it.
  std::map<int, Target> targets;                       // Only OneSided uses these.
};

// Any thread may use it.
class Windows {
 public:
  // Gives it the next number, and a handle.
  void add(const std::shared_ptr<Window>& window);
  void remove(const Window& window);

  // Throws unless it is one of these. `name` is the argument's.
  std::shared_ptr<Window> find(uint64_t handle, const char* name) const;

  std::shared_ptr<Window> numbered(uint32_t number) const;  // Null once it has been removed.

  // Whether one of them holds all of the range.
  bool hold(const std::byte* first, size_t bytes) const;

 private:
  mutable std::mutex mutex_;
  std::map<uint32_t, std::shared_ptr<Window>> windows_;
  uint32_t last_number_ = 0;
};

}  // namespace weft::host
