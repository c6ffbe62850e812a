// Send and receive of CPU tensors. Weft pairs them in order, and PyTorch by tag. So an envelope goes ahead of
// each tensor, and the receiver keeps what comes before it is asked for.
#pragma once

#include <list>
#include <mutex>

#include "host_work.h"

namespace weft::pytorch {

inline constexpr Kind kSend{"weft:send", "send", c10d::OpType::SEND};
inline constexpr Kind kReceive{"weft:recv", "recv", c10d::OpType::RECV};

// What one peer sends to this rank.
class Inbox : public std::enable_shared_from_this<Inbox> {
 public:
  using Work = c10::intrusive_ptr<HostWork>;
  using MakeWork = std::function<Work(Call)>;

  Inbox(int peer, bool is_own) : peer_(peer), is_own_(is_own) {}

  // A send to that peer.
  Call send(const at::Tensor& tensor, int tag);

  // The work has ended if the message was already here. Otherwise it must be run in its lane, unless the
  // peer is the rank itself, whose send ends it.
  Work receive(const at::Tensor& tensor, int tag, const MakeWork& make_work);

 private:
  struct Wish {
    int tag;
    Work work;
    uint64_t ticket;
  };
  struct Letter {
    int tag;
    at::Tensor tensor;
  };

  void read_one(const Wire& wire, uint64_t turn);
  std::optional<Wish> take_wish(int tag, Letter* otherwise_kept = nullptr);
  void deliver(Letter letter);
  bool is_waiting(uint64_t ticket);
  void expect_fit(const at::Tensor& tensor, int64_t elements, at::ScalarType type) const;

  int peer_;
  bool is_own_;
  std::mutex mutex_;
  uint64_t tickets_ = 0;
  std::list<Wish> wishes_;
  std::list<Letter> letters_;
};

}  // namespace weft::pytorch
