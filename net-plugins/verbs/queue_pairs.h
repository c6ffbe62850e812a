// One end's reliable queue pairs, with the completion queue that they share.
#pragma once

#include "adapter.h"
#include "devices.h"

namespace weft::verbs {

// What the other end must know to connect. It travels between machines as plain bytes.
struct Introduction {
  PortAddress address;
  Service service;  // The sender's counts for both ends, as does its number of queue pairs.
  uint16_t count = 0;
  uint32_t first_packet = 0;
  std::array<uint32_t, kMostQueuePairs> numbers{};
};
static_assert(sizeof(Introduction) == 608, "padding would carry stray bytes");

class QueuePairs {
 public:
  struct Shape {
    int count;
    uint32_t sends;  // The most that are ever open on each queue pair.
    uint32_t receives;
    unsigned remote_access;
  };

  // They take receives at once, and sends after connect.
  QueuePairs(const std::shared_ptr<Adapter>& adapter, const Device& device, const Shape& shape);

  // On the same port, and connected to itself.
  QueuePairs loopback(const Shape& shape) const;

  const Introduction& introduction() const { return local_; }
  void connect(const Introduction& remote, Service service, const std::string& peer);

  size_t count() const { return pairs_.size(); }
  const std::string& peer() const { return peer_; }
  bool fits_inline(size_t bytes) const { return bytes <= inline_bytes_; }

  // Each request completes. A failure here or there breaks the connection, and check then throws.
  void send(size_t pair, ibv_send_wr request);
  void receive(size_t pair, uint64_t id, ibv_sge* room);
  void break_down(const Error& error);
  void check() const {
    if (failure_) throw Error(*failure_);
  }

  // Hands over the good completions that came before any failure.
  template <typename Handle>
  void poll(Handle handle) {
    std::array<ibv_wc, 16> completions;
    for (int count = completions.size(); count == completions.size() && !failure_;) {
      count = ibv_poll_cq(completions_.get(), completions.size(), completions.data());
      if (count < 0) fail_request("poll for completions", EIO);
      for (int i = 0; i < count && !failure_; ++i) {
        completions[i].status == IBV_WC_SUCCESS ? handle(completions[i]) : fail_completion(completions[i]);
      }
    }
  }

 private:
  QueuePairs(std::shared_ptr<Adapter> adapter, const PortAddress& address, uint8_t timeout, uint8_t retries,
             const Shape& shape);

  Owned<ibv_qp, ibv_destroy_qp> create(const Shape& shape);
  void fail_request(const char* action, int reason);
  void fail_completion(const ibv_wc& completion);
  std::string remedy_for(ibv_wc_status status) const;

  std::shared_ptr<Adapter> adapter_;
  Introduction local_;
  uint8_t timeout_;
  uint8_t retries_;
  uint32_t inline_bytes_ = 128;
  std::string peer_;
  std::optional<Error> failure_;
  Owned<ibv_cq, ibv_destroy_cq> completions_;
  std::vector<Owned<ibv_qp, ibv_destroy_qp>> pairs_;
};

}  // namespace weft::verbs
