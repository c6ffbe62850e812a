#include "context.h"

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <weft/detail/sockets.hpp>

#include "error.h"

namespace weft::tcp {
namespace {

constexpr int kAssumedMegabitsPerSecond = 10'000;  // Virtual interfaces report no speed.

struct Chosen {
  std::mutex mutex;
  std::weak_ptr<Devices> devices;
};

Chosen& chosen() {
  static auto* const instance = new Chosen;  // Never destroyed: the host's threads may call during exit.
  return *instance;
}

// Without surrounding blanks; empty if it is unset.
std::string_view setting(const char* name) {
  const char* raw = std::getenv(name);
  const std::string_view text = raw != nullptr ? raw : "";
  const size_t first = text.find_first_not_of(" \t\r\n");
  return first == text.npos ? "" : text.substr(first, text.find_last_not_of(" \t\r\n") + 1 - first);
}

Device describe(const detail::Interface& interface) {
  const auto folder = std::filesystem::path("/sys/class/net") / interface.name;
  int speed = 0;
  std::ifstream(folder / "speed") >> speed;
  std::error_code is_virtual;
  return {interface.name, interface.address, std::filesystem::canonical(folder / "device", is_virtual),
          speed > 0 ? speed : kAssumedMegabitsPerSecond};
}

Devices choose_devices() {
  std::optional<SocketAddress> near;
  if (const std::string_view root = setting("NCCL_COMM_ID"); !root.empty())
    near = detail::parse_address(root);
  Devices devices;
  for (const detail::Interface& interface :
       detail::select_interfaces(setting("NCCL_SOCKET_IFNAME"), setting("NCCL_SOCKET_FAMILY"), near)) {
    devices.push_back(describe(interface));
  }
  return devices;
}

}  // namespace

std::shared_ptr<Devices> current_devices() {
  const std::lock_guard lock(chosen().mutex);
  std::shared_ptr<Devices> devices = chosen().devices.lock();
  if (!devices) throw Error(ncclInvalidUsage, "there are no devices before init or after finalize");
  return devices;
}

Device& device_at(Devices& devices, int index) {
  if (static_cast<size_t>(index) >= devices.size()) {
    throw Error(ncclInvalidArgument,
                "there is no device " + std::to_string(index) + " among " + std::to_string(devices.size()));
  }
  return devices[index];
}

Context::Context() {
  const std::lock_guard lock(chosen().mutex);
  devices_ = chosen().devices.lock();
  if (!devices_) chosen().devices = devices_ = std::make_shared<Devices>(choose_devices());
}

std::unique_ptr<Listener> Context::listen(int device) const {
  return std::make_unique<Listener>(device_at(*devices_, device).address);
}

std::optional<Socket> Context::connect(int device, const Handle& handle) {
  if (handle.format != Handle::kFormat) {
    throw Error(ncclInvalidArgument, "the peer's handle comes from another net plugin, or another version");
  }
  const std::lock_guard lock(mutex_);
  connecting_.try_emplace(handle.token, handle, device_at(*devices_, device).address);
  auto attempt = connecting_.extract(handle.token);  // Out of the map, so that a failure releases it.
  std::optional<Socket> socket = attempt.mapped().poll();
  if (!socket) connecting_.insert(std::move(attempt));
  return socket;
}

}  // namespace weft::tcp
