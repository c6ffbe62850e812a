#include "device.h"

#include <weft/detail/net_settings.hpp>

#include "worker.h"

namespace weft::ucx {
namespace {

class Config {
 public:
  Config() {
    if (const ucs_status_t status = ucp().config_read(nullptr, nullptr, &config_); status != UCS_OK)
      throw Error(ncclInvalidUsage, "cannot read UCX's settings: " + explain(status));
  }
  Config(const Config&) = delete;
  ~Config() { ucp().config_release(config_); }

  const ucp_config_t* get() const { return config_; }

  void set(const std::string& name, const std::string& value) {
    unsigned major = 0;
    unsigned minor = 0;
    unsigned release = 0;
    ucp().get_version(&major, &minor, &release);
    // Before 1.17 a transport's settings go by their names within it.
    const std::string key = name.starts_with("TCP_") && major == 1 && minor < 17 ? name.substr(4) : name;
    if (const ucs_status_t status = ucp().config_modify(config_, key.c_str(), value.c_str());
        status != UCS_OK)
      throw Error(ncclInvalidUsage, "cannot set UCX_" + name + " to " + value + ": " + explain(status));
  }

  // Unless the environment has it.
  void suggest(const std::string& name, const std::string& value) {
    if (detail::setting("UCX_" + name).empty()) set(name, value);
  }

 private:
  ucp_config_t* config_ = nullptr;
};

}  // namespace

Device::Device(const Port& port_in_use, const Ports& ports)
    : NetDevice{.name = port_in_use.name},
      address_(ports.address),
      is_rdma_(port_in_use.is_rdma()),
      ports_(is_rdma_ ? name + "," + ports.interface.name : name),
      transports_(choose_transports(is_rdma_)) {
  if (port_in_use.megabits_per_second > 0) megabits_per_second = port_in_use.megabits_per_second;
  std::error_code is_virtual;
  pci_path = std::filesystem::canonical(port_in_use.folder / "device", is_virtual);
}

// A child would share its parent's sockets and queues, and lack UCX's thread.
Device::Shared& Device::shared() const {
  if (shared_->owner == getpid()) return *shared_;
  throw Error(ncclInvalidUsage,
              "UCX cannot serve a process that was forked while its parent used UCX; exec first");
}

std::shared_ptr<ucp_context> Device::context() const {
  const std::lock_guard lock(shared().mutex);
  if (!shared_->context) shared_->context = start_ucx();
  return shared_->context;
}

std::shared_ptr<Worker> Device::worker() const {
  const std::lock_guard lock(shared().mutex);
  std::shared_ptr<Worker> worker = shared_->worker.lock();
  if (!worker) shared_->worker = worker = std::make_shared<Worker>(context(), address_, is_rdma_);
  return worker;
}

std::shared_ptr<ucp_context> Device::start_ucx() const {
  Library::load();
  const LogCapture capture;
  const SignalsBlocked blocked;
  Config config;
  config.set("NET_DEVICES", ports_);
  config.set("TLS", transports_);
  config.suggest("SOCKADDR_TLS_PRIORITY", "tcp");  // RDMA's manager would choose the port by the address.
  config.suggest("TCP_CONN_NB", "y");              // Or a silent peer would block the call.
  config.suggest("TCP_AF_PRIO", address_.family() == AF_INET6 ? "inet6,inet" : "inet,inet6");
  if (is_rdma_) {
    config.suggest("MAX_RNDV_RAILS", "1");  // The second would be TCP.
    // They are datagrams, and where those get lost no flush ends. A peer's death closes its socket anyway.
    config.suggest("KEEPALIVE_INTERVAL", "inf");
  } else {
    config.suggest("RNDV_THRESH", "2M");  // A rendezvous saves no copy, and its round trip idles the stream.
    // UCX makes a system call for each segment, of 8 KiB by default. This holds Weft's largest message.
    config.suggest("TCP_TX_SEG_SIZE", "520k");
    config.suggest("TCP_RX_SEG_SIZE", "520k");
  }

  const ucp_params_t params{.field_mask = UCP_PARAM_FIELD_FEATURES | UCP_PARAM_FIELD_MT_WORKERS_SHARED,
                            .features = UCP_FEATURE_TAG | UCP_FEATURE_STREAM,
                            .mt_workers_shared = 1};
  ucp_context_h context = nullptr;
  const ucs_status_t status =
      ucp().init_version(UCP_API_MAJOR, UCP_API_MINOR, &params, config.get(), &context);
  if (status != UCS_OK) {
    throw Error(ncclSystemError, "cannot start UCX on " + name + ": " + explain(status) +
                                     "; check UCX_TLS and UCX_NET_DEVICES against ucx_info -d");
  }
  return {context, [](ucp_context_h last) {
            const LogCapture farewell;
            ucp().cleanup(last);
          }};
}

std::vector<Device> find_devices() {
  const Ports ports = choose_ports();
  std::vector<Device> devices;
  devices.reserve(ports.rdma.size());
  for (const Port& port : ports.rdma) devices.emplace_back(port, ports);
  if (devices.empty()) devices.emplace_back(ports.interface, ports);
  devices.front().context();
  return devices;
}

}  // namespace weft::ucx
