// The Socket plugin: TCP behind the net ABI. It has no threads, so transfers advance only inside its calls.
#include <weft/detail/two_way.h>

#include <weft/detail/tcp_meeting.hpp>

#include "connection.h"
#include "devices.h"

namespace weft::tcp {
namespace {

class Acceptor final : public sdk::NetListener {
 public:
  Acceptor(const Addresses& own, Handle& handle) : listener_(own) { handle = listener_.handle(); }

  std::unique_ptr<sdk::NetConnection> accept() override {
    std::optional<Socket> socket = listener_.poll();
    return socket ? std::make_unique<Receiver>(std::make_shared<Socket>(std::move(*socket))) : nullptr;
  }

 private:
  Listener listener_;
};

class Plugin {
 public:
  using Handle = tcp::Handle;

  static std::vector<Device> devices() { return choose_devices(); }

  static std::unique_ptr<sdk::NetListener> listen(const Device& device, Handle& handle) {
    return std::make_unique<Acceptor>(device.addresses, handle);
  }

  std::unique_ptr<sdk::NetConnection> connect(const Device& device, const Handle& handle) {
    check_format(handle);
    std::optional<Socket> socket = connecting_.poll(handle.token, handle, device.addresses);
    return socket ? std::make_unique<Sender>(std::make_shared<Socket>(std::move(*socket))) : nullptr;
  }

 private:
  Attempts<Connector> connecting_;
};

}  // namespace
}  // namespace weft::tcp

WEFT_EXPORT_NET(weft::tcp::Plugin, "Socket");

extern "C" WEFT_SDK_EXPORT weftNetTurnAround_t weftNetTurnAround;
ncclResult_t weftNetTurnAround(void* comm, void** opposite) {
  using weft::sdk::detail::NetEnd;
  return weft::sdk::guard([&] {
    NetEnd& end = NetEnd::at(comm);
    *opposite = NetEnd::around(static_cast<weft::tcp::Direction&>(end.connection()).opposite(), end.limits());
  });
}
