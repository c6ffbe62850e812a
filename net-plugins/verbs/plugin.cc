// The IB plugin: InfiniBand and RoCE behind the net ABI. It has no threads.
#include "meeting.h"

namespace weft::verbs {
namespace {

class Plugin {
 public:
  using Handle = verbs::Handle;

  static std::vector<Device> devices() { return find_devices(); }

  static std::unique_ptr<sdk::NetListener> listen(const Device& device, Handle& handle) {
    return std::make_unique<Listener>(device, handle);
  }

  std::unique_ptr<sdk::NetConnection> connect(const Device& device, const Handle& handle, int traffic_class) {
    tcp::check_format(handle);
    return calling_.poll(handle.meeting.token, device, handle, traffic_class);
  }

 private:
  tcp::Attempts<Caller> calling_;
};

}  // namespace
}  // namespace weft::verbs

WEFT_EXPORT_NET(weft::verbs::Plugin, "IB");
