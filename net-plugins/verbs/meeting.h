// How the two ends meet, over a TCP connection that is closed afterwards. The sender presents the listener's
// token and introduces its queue pairs, the receiver answers with its own, and the sender says when it can
// take credits. Neither waits for the other.
#pragma once

#include <weft/detail/tcp_meeting.hpp>

#include "connection.h"

namespace weft::verbs {

struct Handle {
  static constexpr std::array<char, 8> kFormat{"weft/v1"};

  std::array<char, 8> format = kFormat;
  tcp::Handle meeting;
};

// Each call goes on where the last one stopped, and says whether all the bytes have moved.
class Conversation {
 public:
  explicit Conversation(tcp::Socket socket) : socket_(std::move(socket)) {}

  bool introduce(const Introduction& local) { return say(std::as_bytes(std::span(&local, 1)), 0); }
  bool hear_introduction();
  bool say_ready() { return say({&ready_, 1}, sizeof(Introduction)); }
  bool hear_ready() { return hear({&ready_, 1}, sizeof(Introduction)); }

  const Introduction& remote() const { return remote_; }
  std::string peer() const;

 private:
  // `place` is where the bytes begin in the stream.
  bool say(std::span<const std::byte> bytes, size_t place);
  bool hear(std::span<std::byte> bytes, size_t place);
  size_t moved(ssize_t result) const;

  tcp::Socket socket_;
  size_t said_ = 0;
  size_t heard_ = 0;
  Introduction remote_;
  std::byte ready_{};
};

class Caller {
 public:
  Caller(const Device& device, const Handle& handle, int traffic_class);

  // Null for "not yet". Anything else spends the caller.
  std::unique_ptr<Sender> poll();

 private:
  std::unique_ptr<Sender> sender_;
  Introduction local_;
  tcp::Connector connector_;
  std::optional<Conversation> conversation_;
  bool connected_ = false;
};

class Listener final : public sdk::NetListener {
 public:
  Listener(const Device& device, Handle& handle);

  std::unique_ptr<sdk::NetConnection> accept() override;

 private:
  bool advance();

  Device device_;
  std::shared_ptr<Adapter> adapter_;
  tcp::Listener listener_;
  std::optional<Conversation> conversation_;
  std::unique_ptr<Receiver> receiver_;
};

}  // namespace weft::verbs
