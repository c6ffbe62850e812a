#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "handshake.h"

namespace weft::tcp {

struct Device {
  std::string name;
  SocketAddress address;
  std::string pci_path;  // Empty for a virtual interface.
  int megabits_per_second;
};

using Devices = std::vector<Device>;

// The ABI asks about devices without a context, so they belong to the process. They are chosen when a context
// is made while there is no other.
std::shared_ptr<Devices> current_devices();

Device& device_at(Devices& devices, int index);

// One communicator's share of the plugin.
class Context {
 public:
  Context();

  std::unique_ptr<Listener> listen(int device) const;

  // Starts or continues to connect.
  std::optional<Socket> connect(int device, const Handle& handle);

 private:
  std::shared_ptr<Devices> devices_;
  std::mutex mutex_;
  std::map<Token, Connector> connecting_;  // Held here, as the ABI has no call to give up on a connect.
};

}  // namespace weft::tcp
