// The UCX plugin: UCP's tagged messages behind the net ABI.
#include <set>

#include "device.h"
#include "handshake.h"

namespace weft::ucx {
namespace {

class Plugin {
 public:
  using Handle = ucx::Handle;

  // The process may exit next, and its peers should have what it sent.
  ~Plugin() {
    for (const std::shared_ptr<Worker>& worker : workers_) worker->await_closings();
  }

  static std::vector<Device> devices() { return find_devices(); }

  std::unique_ptr<sdk::NetListener> listen(const Device& device, Handle& handle) {
    auto listener = std::make_unique<Listener>(worker_of(device));
    handle = listener->handle();
    return listener;
  }

  std::unique_ptr<sdk::NetConnection> connect(const Device& device, const Handle& handle) {
    tcp::check_format(handle);
    return connecting_.poll(handle.token, worker_of(device), handle, device.address());
  }

 private:
  std::shared_ptr<Worker> worker_of(const Device& device) { return *workers_.insert(device.worker()).first; }

  std::set<std::shared_ptr<Worker>> workers_;
  tcp::Attempts<Connector> connecting_;
};

}  // namespace
}  // namespace weft::ucx

WEFT_EXPORT_NET(weft::ucx::Plugin, "UCX");
