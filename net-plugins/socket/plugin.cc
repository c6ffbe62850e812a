// The Socket plugin: TCP behind the net ABI. It has no threads, so transfers advance only inside its calls.
#include <weft/detail/tcp_meeting.hpp>

#include "connection.h"
#include "devices.h"

namespace weft::tcp {
namespace {

class Acceptor final : public sdk::NetListener {
 public:
  Acceptor(const SocketAddress& local, Handle& handle) : listener_(local) { handle = listener_.handle(); }

  std::unique_ptr<sdk::NetConnection> accept() override {
    std::optional<Socket> socket = listener_.poll();
    return socket ? std::make_unique<Receiver>(std::move(*socket)) : nullptr;
  }

 private:
  Listener listener_;
};

class Plugin {
 public:
  using Handle = tcp::Handle;

  static std::vector<Device> devices() { return choose_devices(); }

  static std::unique_ptr<sdk::NetListener> listen(const Device& device, Handle& handle) {
    return std::make_unique<Acceptor>(device.address, handle);
  }

  std::unique_ptr<sdk::NetConnection> connect(const Device& device, const Handle& handle) {
    check_format(handle);
    std::optional<Socket> socket = connecting_.poll(handle.token, handle, device.address);
    return socket ? std::make_unique<Sender>(std::move(*socket)) : nullptr;
  }

 private:
  Attempts<Connector> connecting_;
};

}  // namespace
}  // namespace weft::tcp

WEFT_EXPORT_NET(weft::tcp::Plugin, "Socket");
