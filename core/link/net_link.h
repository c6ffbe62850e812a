#pragma once

#include <array>
#include <memory>
#include <optional>
#include <string>

#include "base/error.h"
#include "base/memory.h"
#include "base/waiter.h"
#include "link/link.h"
#include "plugin/net.h"
#include "schedule/step.h"

namespace weft::link {

// A link through a net plugin: one connection each way. A transfer cannot be cancelled, so the plugin gets
// only the link's own memory. Set-up and destruction can block, and belong on the service thread; transfers
// run on the caller's.
class NetLink final : public Link {
 public:
  NetLink(std::shared_ptr<plugin::Net> net, size_t message_bytes, int rank, int peer, std::string peer_name);
  NetLink(const NetLink&) = delete;
  ~NetLink() override;

  // Set-up, in this order. The last two are repeated until they return true.
  plugin::NetHandle listen();
  bool connect(plugin::NetHandle& peers);
  bool accept();

  Incoming peek(size_t bytes) override;
  void consume() override { arrived_ = false; }
  std::byte* claim(size_t bytes) override;
  bool post(const Header& header, size_t bytes) override;
  bool settle() override;

 private:
  struct Direction {
    Mapping memory;
    plugin::Net::Connection* connection = nullptr;
    std::optional<plugin::Net::Registration*> registration;
  };
  struct Send {
    size_t bytes = 0;
    plugin::Net::Request* request = nullptr;
  };

  // The header ends where the payload's first line begins.
  static constexpr size_t kPayloadOffset = 64;
  static constexpr size_t kHeaderOffset = kPayloadOffset - sizeof(Header);

  bool open(Direction& direction, plugin::Net::Connection* connection);
  std::byte* send_buffer(uint64_t number) const;
  template <typename Transfer>
  bool guarded(Transfer transfer);

  std::shared_ptr<plugin::Net> net_;
  size_t buffer_bytes_;
  int rank_;
  int peer_;
  std::string peer_name_;
  plugin::Net::Listener* listener_ = nullptr;
  Direction out_;
  Direction in_;

  std::array<Send, schedule::kLinkDepth> sends_;
  uint64_t posted_ = 0;
  uint64_t started_ = 0;
  uint64_t finished_ = 0;
  plugin::Net::Request* receive_ = nullptr;
  bool arrived_ = false;

  std::optional<Error> broken_;
  Clock::time_point broken_at_;
};

}  // namespace weft::link
