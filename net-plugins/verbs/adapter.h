// An open RDMA device, and the memory that is registered with it.
#pragma once

#include <infiniband/verbs.h>
#include <unistd.h>

#include <weft/sdk/net.hpp>

#include "address.h"
#include "region_cache.h"

namespace weft::verbs {

using sdk::Error;

// "cannot <action>: <reason>", with the remedy if a limit on locked memory may be the cause.
[[noreturn]] void fail_to(const std::string& action, int reason);

// A forked child shares its parent's kernel objects, and would destroy them for both.
template <auto destroy>
struct Destroy {
  void operator()(auto* object) const {
    if (getpid() == owner) destroy(object);
  }

  pid_t owner = getpid();
};

template <typename Object, auto destroy>
using Owned = std::unique_ptr<Object, Destroy<destroy>>;

// Takes what a verb has made, or throws with errno and the text that `action` gives.
template <auto destroy, typename Object, typename Action>
Owned<Object, destroy> own(Object* object, Action action) {
  if (const int reason = errno; object == nullptr) fail_to(action(), reason);
  return Owned<Object, destroy>(object);
}

using Registration = Owned<ibv_mr, ibv_dereg_mr>;
using Region = RegionCache<Registration>::Region;

class Adapter {
 public:
  // Those that speak InfiniBand's transport, as RoCE does too. Throws if the kernel has no verbs.
  static std::vector<std::string> names();

  // All communicators of a process share it, and so its registrations.
  static std::shared_ptr<Adapter> open(const std::string& name);

  explicit Adapter(ibv_device* device);

  const std::string& name() const { return name_; }
  ibv_context* context() const { return context_.get(); }
  ibv_pd* domain() const { return domain_.get(); }
  const ibv_device_attr& attributes() const { return attributes_; }
  bool takes_dma_buf() const;

  ibv_port_attr port_attributes(int port) const;

  // As it is now. Throws if the port is not active, or lacks the GID.
  PortAddress address_of(int port, std::optional<int> gid_index) const;

  // Null for no bytes, which need no registration.
  Region* acquire(const sdk::NetDeviceMemory& memory, Memory kind);
  void release(Region* region);

  Registration pin(const sdk::NetDeviceMemory& memory, unsigned access) const;

 private:
  std::string name_;
  Owned<ibv_context, ibv_close_device> context_;
  Owned<ibv_pd, ibv_dealloc_pd> domain_;
  ibv_device_attr attributes_{};
  RegionCache<Registration> cache_;
};

// The plugin's own registered memory, which no peer can address. It has whole pages, since an old kernel's
// fork leaves registered ones out of the child.
class Scratch {
 public:
  Scratch(const Adapter& adapter, size_t bytes);

  template <typename Element>
  Element& at(size_t index) const {
    return static_cast<Element*>(pages_.get())[index];
  }
  ibv_sge segment(const void* data, size_t bytes) const {
    return {reinterpret_cast<uintptr_t>(data), static_cast<uint32_t>(bytes), registration_->lkey};
  }

 private:
  struct Unmap {
    void operator()(void* pages) const;
    size_t bytes;
  };

  std::unique_ptr<void, Unmap> pages_;
  Registration registration_;
};

// "is DOWN; check ..."
std::string describe_inactive(const ibv_port_attr& port);

}  // namespace weft::verbs
