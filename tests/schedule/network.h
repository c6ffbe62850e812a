#pragma once

#include <algorithm>
#include <array>
#include <memory>
#include <vector>

#include "schedule/loans.h"
#include "schedule/value.h"

namespace weft::schedule::proof {

struct Message {
  int sender = 0;
  Index sent_at;
  size_t count = 0;
  Content mark = Content::raw;
  Value value;
  Clock clock;
  Loan* loan = nullptr;
  int unread = 0;  // All receivers of a step share one message.
};

// A queue of kLinkDepth messages from every rank to every other.
class Network {
 public:
  explicit Network(int ranks) : ranks_(ranks), pages_(ranks_ * ranks_ / kLinksPerPage + 1) {}

  bool has_message(int from, int to) { return link(from, to).front() != kNone; }
  bool has_room(int from, int to) { return link(from, to).back() == kNone; }

  // A message for the caller to fill in and push. Spent ones are reused for the sake of their vectors.
  using Handle = uint32_t;
  Handle create() {
    if (spent_.empty()) {
      messages_.emplace_back();
      return messages_.size() - 1;
    }
    const Handle handle = spent_.back();
    spent_.pop_back();
    return handle;
  }

  Message& operator[](Handle handle) { return messages_[handle]; }

  void push(int from, int to, Handle handle) {
    Link& queue = link(from, to);
    *std::find(queue.begin(), queue.end(), kNone) = handle;
    ++messages_[handle].unread;
  }

  // The message is valid until the next create().
  const Message& pop(int from, int to) {
    Link& queue = link(from, to);
    const Handle handle = queue.front();
    std::shift_left(queue.begin(), queue.end(), 1);
    queue.back() = kNone;
    if (--messages_[handle].unread == 0) spent_.push_back(handle);
    return messages_[handle];
  }

  const Message* any_unread() const {
    const auto found = std::find_if(messages_.begin(), messages_.end(),
                                    [](const Message& message) { return message.unread > 0; });
    return found == messages_.end() ? nullptr : &*found;
  }

 private:
  static constexpr Handle kNone = 0;
  static constexpr size_t kLinksPerPage = 16;
  using Link = std::array<Handle, kLinkDepth>;
  using Page = std::array<Link, kLinksPerPage>;

  // Pages appear on first use, since most schedules use few of the links.
  Link& link(int from, int to) {
    const size_t index = to * ranks_ + from;
    std::unique_ptr<Page>& page = pages_[index / kLinksPerPage];
    if (!page) page = std::make_unique<Page>();
    return (*page)[index % kLinksPerPage];
  }

  size_t ranks_;
  std::vector<std::unique_ptr<Page>> pages_;
  std::vector<Message> messages_{1};  // Starts with a placeholder for kNone.
  std::vector<Handle> spent_;
};

}  // namespace weft::schedule::proof
