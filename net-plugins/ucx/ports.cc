#include "ports.h"

#include <fstream>
#include <sstream>
#include <weft/detail/net_settings.hpp>
#include <weft/sdk/common.hpp>

namespace weft::ucx {
namespace {

namespace fs = std::filesystem;

// One of UCX's settings: "all", or names joined by commas, after a ^ if they are excluded.
struct NameList {
  explicit NameList(const std::string& variable) : text(detail::setting(variable)) {
    std::istringstream rest(text.substr(excludes ? 1 : 0));
    for (std::string name; std::getline(rest, name, ',');) names.push_back(name);
  }

  bool is_choice() const { return !text.empty() && text != "all" && !excludes; }
  bool has(const std::string& name) const { return std::count(names.begin(), names.end(), name) > 0; }
  bool allows(const std::string& name) const { return is_choice() == has(name); }

  std::string text;
  bool excludes = text.starts_with('^');
  std::vector<std::string> names;
};

bool allows_rdma(const NameList& transports) {
  if (!transports.is_choice()) return transports.allows("ib");
  return std::any_of(transports.names.begin(), transports.names.end(), [](const std::string& name) {
    return name == "ib" || name.starts_with("rc") || name.starts_with("dc") || name.starts_with("ud");
  });
}

template <typename Value>
Value read(const fs::path& file) {
  Value value{};
  std::ifstream(file) >> value;
  return value;
}

std::vector<fs::path> entries_of(const fs::path& folder) {
  std::error_code absent;
  std::vector<fs::path> entries(fs::directory_iterator(folder, absent), {});
  std::sort(entries.begin(), entries.end());
  return entries;
}

std::vector<Port> all_ports() {
  constexpr int kActive = 4;
  std::vector<Port> ports;
  for (const fs::path& card : entries_of("/sys/class/infiniband")) {
    // A container sees its host's cards here, whether or not it was given any.
    if (!fs::exists("/dev/infiniband")) break;
    for (const fs::path& port : entries_of(card / "ports")) {
      ports.push_back({card.filename().string() + ":" + port.filename().string(),
                       read<std::string>(port / "link_layer"), read<int>(port / "state") == kActive,
                       static_cast<int>(1000 * read<double>(port / "rate")), card});
    }
  }
  const std::vector<detail::Interface> running = detail::running_interfaces();
  for (const fs::path& folder : entries_of("/sys/class/net")) {
    const auto is_this = [&](const detail::Interface& other) { return other.name == folder.filename(); };
    ports.push_back({folder.filename(), "", std::any_of(running.begin(), running.end(), is_this),
                     read<int>(folder / "speed"), folder});
  }
  return ports;
}

std::string names_of(const std::vector<Port>& ports) {
  std::string text;
  for (const Port& port : ports)
    text.append(text.empty() ? "" : ", ").append(port.name).append(port.is_up ? "" : " (down)");
  return text;
}

// Those that are up.
std::vector<Port> select(const std::vector<Port>& seen, const NameList& devices, const NameList& transports) {
  std::vector<Port> up;
  std::vector<Port> down;
  for (const Port& port : seen) {
    if (devices.allows(port.name) && (!port.is_rdma() || allows_rdma(transports)))
      (port.is_up ? up : down).push_back(port);
  }
  if (!up.empty()) return up;
  const std::string subject =
      "UCX_NET_DEVICES=" + devices.text + (transports.text.empty() ? "" : " with UCX_TLS=" + transports.text);
  if (down.empty()) throw std::invalid_argument(subject + " matches no device; seen: " + names_of(seen));
  throw sdk::Error(
      ncclSystemError,
      subject + " selects only " + names_of(down) +
          ": check its cable, address and subnet manager, or name another; seen: " + names_of(seen));
}

detail::Interface choose_interface(const std::vector<Port>& selected, const NameList& devices) {
  const auto is_selected = [&](const detail::Interface& interface) { return devices.allows(interface.name); };
  const std::vector<detail::Interface> usual = detail::interfaces_from_settings();
  if (const auto found = std::find_if(usual.begin(), usual.end(), is_selected); found != usual.end())
    return *found;
  if (!devices.is_choice() || selected.back().is_rdma()) return usual.front();
  const std::string family = detail::setting("NCCL_SOCKET_FAMILY");
  return detail::select_interfaces("=" + devices.text, family, std::nullopt).front();
}

}  // namespace

Ports choose_ports() {
  const NameList devices("UCX_NET_DEVICES");
  const NameList transports("UCX_TLS");
  const std::vector<Port> seen = all_ports();
  const std::vector<Port> selected = select(seen, devices, transports);

  const detail::Interface interface = choose_interface(selected, devices);
  const auto port =
      std::find_if(seen.begin(), seen.end(), [&](const Port& any) { return any.name == interface.name; });
  if (port == seen.end()) {
    throw sdk::Error(ncclSystemError,
                     "UCX cannot use " + interface.name +
                         ", which /sys/class/net lacks: mount /sys in this network namespace");
  }

  Ports ports{.interface = *port, .address = interface.address};
  std::copy_if(selected.begin(), selected.end(), std::back_inserter(ports.rdma), std::mem_fn(&Port::is_rdma));
  std::stable_sort(ports.rdma.begin(), ports.rdma.end(), [](const Port& a, const Port& b) {
    return a.megabits_per_second > b.megabits_per_second;
  });
  // A host may pair any device with any of the peer's.
  if (!ports.rdma.empty() && !devices.is_choice())
    std::erase_if(ports.rdma,
                  [best = ports.rdma[0].link_layer](const Port& any) { return any.link_layer != best; });
  return ports;
}

// By default only those that tie all traffic to a connection, so that closing it ends all access to buffers.
std::string choose_transports(bool for_rdma) {
  const NameList transports("UCX_TLS");
  if (transports.text.empty()) return for_rdma ? "rc,tcp" : "tcp";
  if (transports.allows("tcp")) return transports.text;
  if (for_rdma && transports.is_choice()) return transports.text + ",tcp";
  throw std::invalid_argument(
      "UCX_TLS=" + transports.text + " leaves out tcp, " +
      (for_rdma ? "over which connections are set up" : "and no RDMA port is selected and active"));
}

}  // namespace weft::ucx
