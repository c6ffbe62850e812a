#pragma once

#include <unistd.h>

#include <memory>
#include <mutex>
#include <weft/sdk/net.hpp>

#include "library.h"
#include "ports.h"

namespace weft::ucx {

class Worker;

// An RDMA port, or else the interface. Each has a UCX context of its own, so that the host chooses among
// them.
class Device : public sdk::NetDevice {
 public:
  Device(const Port& port_in_use, const Ports& ports);

  // Where connections are set up.
  const detail::SocketAddress& address() const { return address_; }

  // Each is made when it is first needed, and is the same for all communicators.
  std::shared_ptr<ucp_context> context() const;
  std::shared_ptr<Worker> worker() const;

 private:
  struct Shared {
    pid_t owner = getpid();
    std::recursive_mutex mutex;
    std::shared_ptr<ucp_context> context;
    std::weak_ptr<Worker> worker;
  };

  std::shared_ptr<ucp_context> start_ucx() const;
  Shared& shared() const;

  detail::SocketAddress address_;
  bool is_rdma_;
  std::string ports_;
  std::string transports_;
  std::shared_ptr<Shared> shared_ = std::make_shared<Shared>();
};

// Never empty. UCX starts on the first, so that a bad setting shows now.
std::vector<Device> find_devices();

}  // namespace weft::ucx
