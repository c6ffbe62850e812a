// The other end of a control connection, written apart from the library's so that it can break every rule.
#pragma once

#include <optional>

#include "bootstrap/job_id.h"
#include "bootstrap/message.h"

namespace weft::test {

class Wire {
 public:
  enum class Role : char { dialer = 'd', acceptor = 'a' };

  static Wire to(const sockaddr* address, socklen_t size);
  static Wire to(const bootstrap::SocketAddress& address) { return to(address.get(), address.size()); }
  explicit Wire(Fd socket);

  static std::string greeting();
  static std::string opening(const bootstrap::Secret& secret);  // A dialer's: the greeting and its pass.
  static std::string frame(const bootstrap::Message& message, uint8_t descriptors = 0);

  bool shake_hands(Role role, const bootstrap::Secret& secret) const;

  // These two do nothing once the library has closed its end.
  void write(std::string_view bytes, const std::vector<Fd>& descriptors = {}) const;
  void send(const bootstrap::Message& message) const { write(frame(message)); }

  // Nothing once it has.
  std::optional<std::string> read(size_t count) const;
  std::optional<bootstrap::Message> receive() const;

  bool has_more_within(int milliseconds) const { return is_readable(socket_, milliseconds); }
  static bool is_readable(const Fd& socket, int milliseconds);

  // Both return once the library has closed its end. The second gives it cause to.
  void await_end() const;
  void finish() const;

 private:
  Fd socket_;
};

// On the loopback device, and blocking.
struct Door {
  Door();
  Wire accept() const;

  Fd listener;
  bootstrap::SocketAddress address;
};

}  // namespace weft::test
