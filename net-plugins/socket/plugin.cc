// The Socket plugin: TCP behind the net ABI. It has no threads, so transfers advance only inside its calls.
#include <map>

#include "connection.h"
#include "devices.h"
#include "handshake.h"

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
    if (handle.format != Handle::kFormat) {
      throw Error(ncclInvalidArgument, "the peer's handle comes from another net plugin, or another version");
    }
    connecting_.try_emplace(handle.token, handle, device.address);
    auto attempt = connecting_.extract(handle.token);  // Out of the map, so that a failure releases it.
    if (std::optional<Socket> socket = attempt.mapped().poll())
      return std::make_unique<Sender>(std::move(*socket));
    connecting_.insert(std::move(attempt));
    return nullptr;
  }

 private:
  std::map<Token, Connector> connecting_;  // Held here, as the ABI has no call to give up on a connect.
};

}  // namespace
}  // namespace weft::tcp

WEFT_EXPORT_NET(weft::tcp::Plugin, "Socket");
