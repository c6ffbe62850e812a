#include "host/short_transfers.h"

#include "host/copy.h"

namespace weft::host {
namespace {

link::CallId next_id(const Call& call, const Queue& queue) {
  link::CallId id = identify(call, schedule::Algorithm::one_shot);
  id.sequence = static_cast<uint32_t>(queue.issued.load(std::memory_order_relaxed));
  return id;
}

void count_as_completed(Queue& queue) {
  const uint64_t count = queue.issued.load(std::memory_order_relaxed) + 1;
  queue.issued.store(count, std::memory_order_release);
  queue.completed.store(count, std::memory_order_release);
}

}  // namespace

// Only through shared memory, where a small message is on its way once it is posted.
inline link::Link* ShortTransfers::idle_link(int peer, const Queue& queue) const {
  if (!has_lock_ ||
      queue.completed.load(std::memory_order_acquire) != queue.issued.load(std::memory_order_relaxed))
    return nullptr;
  link::Link* link = engine_.links_.existing(peer, link::Lane::point_to_point);
  return link != nullptr && link->takes_loans() ? link : nullptr;
}

bool ShortTransfers::send(const Call& call) {
  Queue& queue = engine_.pairs_[call.root].sends;
  link::Link* link = idle_link(call.root, queue);
  const size_t bytes = call.bytes();
  std::byte* room = link != nullptr ? link->claim(bytes) : nullptr;
  if (room == nullptr) return false;
  if (bytes > 0) copy(room, call.input, bytes);
  link->post({next_id(call, queue)}, bytes);
  count_as_completed(queue);
  return true;
}

bool ShortTransfers::receive(const Call& call) {
  constexpr int kLooks = 16;  // Enough for a peer that is in step with us.
  Queue& queue = engine_.pairs_[call.root].receives;
  link::Link* link = idle_link(call.root, queue);
  if (link == nullptr) return false;
  const size_t bytes = call.bytes();
  const link::CallId id = next_id(call, queue);
  try {
    link::Incoming message = link->peek(bytes);
    for (int looks = 1; message.header == nullptr; ++looks) {
      if (looks == kLooks || engine_.options_.spin.count() == 0) return false;
      relax();
      message = link->peek(bytes);
    }
    if (message.header->call != id || engine_.failure_.raised()) return false;
    if (bytes > 0) copy(call.output, message.data, bytes);
    link->consume();
  } catch (const Error& error) {
    engine_.links_.fail_all(error);
    throw;
  }
  count_as_completed(queue);
  return true;
}

}  // namespace weft::host
