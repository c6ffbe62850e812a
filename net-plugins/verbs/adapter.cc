#include "adapter.h"

#include <sys/mman.h>
#include <sys/resource.h>

#include <map>
#include <system_error>

namespace weft::verbs {
namespace {

// Each process has its own: what a parent registered pins the parent's pages, and its lock may have been
// held.
struct OpenAdapters {
  static OpenAdapters& of_this_process() {
    static std::atomic<OpenAdapters*> current;
    OpenAdapters* known = current;
    if (known != nullptr && known->owner == getpid()) return *known;
    auto fresh = std::make_unique<OpenAdapters>();
    return current.compare_exchange_strong(known, fresh.get()) ? *fresh.release() : *known;
  }

  pid_t owner = getpid();
  std::mutex mutex;
  std::map<std::string, std::weak_ptr<Adapter>> by_name;
};

class DeviceList {
 public:
  std::span<ibv_device*> devices() const { return {list_.get(), static_cast<size_t>(count_)}; }

 private:
  int count_ = 0;
  Owned<ibv_device*, ibv_free_device_list> list_ =
      own<ibv_free_device_list>(ibv_get_device_list(&count_), [] { return "list the RDMA devices"; });
};

// Linux 5.12 and later copy pinned pages for a child. Before that, parent and device could end up with
// different ones.
void prepare_for_fork() {
  if (ibv_is_fork_initialized() == IBV_FORK_DISABLED && ibv_fork_init() != 0) {
    sdk::warn(
        "memory was registered before the verbs plugin started, so fork is unsafe; set RDMAV_FORK_SAFE=1");
  }
}

}  // namespace

void fail_to(const std::string& action, int reason) {
  std::string text = "cannot " + action + ": " + std::generic_category().message(reason);
  rlimit limit{};
  if ((reason == ENOMEM || reason == EPERM) && getrlimit(RLIMIT_MEMLOCK, &limit) == 0 &&
      limit.rlim_cur != RLIM_INFINITY) {
    text += "; the locked-memory limit is " + std::to_string(limit.rlim_cur / 1024) +
            " KiB: raise it with `ulimit -l unlimited`, or `--ulimit memlock=-1` for a container";
  }
  throw Error(ncclSystemError, text);
}

std::string describe_inactive(const ibv_port_attr& port) {
  return std::string("is not active (") + ibv_port_state_str(port.state) + "): check its cable and " +
         (port.link_layer == IBV_LINK_LAYER_ETHERNET ? "that its interface is up" : "the subnet manager");
}

std::vector<std::string> Adapter::names() {
  const DeviceList list;
  std::vector<std::string> names;
  for (ibv_device* device : list.devices()) {
    if (device->transport_type == IBV_TRANSPORT_IB) names.emplace_back(ibv_get_device_name(device));
  }
  std::sort(names.begin(), names.end());
  return names;
}

std::shared_ptr<Adapter> Adapter::open(const std::string& name) {
  OpenAdapters& open = OpenAdapters::of_this_process();
  const std::lock_guard lock(open.mutex);
  if (std::shared_ptr<Adapter> adapter = open.by_name[name].lock()) return adapter;
  prepare_for_fork();
  const DeviceList list;
  for (ibv_device* device : list.devices()) {
    if (name != ibv_get_device_name(device)) continue;
    auto adapter = std::make_shared<Adapter>(device);
    open.by_name[name] = adapter;
    return adapter;
  }
  fail_to("open " + name, ENODEV);
}

Adapter::Adapter(ibv_device* device)
    : name_(ibv_get_device_name(device)),
      context_(own<ibv_close_device>(ibv_open_device(device), [&] { return "open " + name_; })),
      domain_(own<ibv_dealloc_pd>(ibv_alloc_pd(context()),
                                  [&] { return "make a protection domain on " + name_; })) {
  if (const int reason = ibv_query_device(context(), &attributes_)) fail_to("query " + name_, reason);
}

// A driver that knows the call objects to the descriptor instead.
bool Adapter::takes_dma_buf() const {
  return ibv_reg_dmabuf_mr(domain(), 0, 0, 0, -1, 0) == nullptr && errno != EOPNOTSUPP &&
         errno != EPROTONOSUPPORT;
}

ibv_port_attr Adapter::port_attributes(int port) const {
  ibv_port_attr attributes{};
  if (const int reason = ibv_query_port(context(), port, &attributes))
    fail_to("query " + name_ + " port " + std::to_string(port), reason);
  return attributes;
}

PortAddress Adapter::address_of(int port, std::optional<int> gid_index) const {
  const ibv_port_attr attributes = port_attributes(port);
  PortAddress address{.lid = attributes.lid,
                      .port = static_cast<uint8_t>(port),
                      .mtu = static_cast<uint8_t>(attributes.active_mtu),
                      .needs_global_route = (attributes.flags & IBV_QPF_GRH_REQUIRED) != 0};
  name_.copy(address.device.data(), address.device.size());
  if (attributes.state != IBV_PORT_ACTIVE)
    throw Error(ncclSystemError, address.label() + " " + describe_inactive(attributes));

  // The call gives the entries of all ports, and fails unless they all fit.
  size_t room = 1;
  for (int other = 1; other <= attributes_.phys_port_cnt; ++other)
    room += other == port ? attributes.gid_tbl_len : port_attributes(other).gid_tbl_len;
  std::vector<ibv_gid_entry> table(room);
  const ssize_t count = ibv_query_gid_table(context(), table.data(), table.size(), 0);
  if (count < 0) fail_to("read the GIDs of " + name_, static_cast<int>(-count));
  table.resize(count);

  const ibv_gid_entry* entry = choose_gid(table, port, gid_index);
  if (entry == nullptr && gid_index) {
    throw std::invalid_argument("NCCL_IB_GID_INDEX=" + std::to_string(*gid_index) + " is no GID of " +
                                address.label() + "; seen: " + describe_gids(table, port));
  }
  if (entry == nullptr)
    throw Error(ncclSystemError, address.label() + " has no GID: give its interface an IP address");
  address.gid = entry->gid;
  address.gid_index = entry->gid_index;
  address.gid_type = entry->gid_type;
  return address;
}

Region* Adapter::acquire(const sdk::NetDeviceMemory& memory, Memory kind) {
  if (memory.memory.empty()) return nullptr;
  unsigned access = kind == Memory::read_only ? 0 : IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE;
  // A flush reads device memory, and must not overtake the writes.
  access |= kind == Memory::device ? IBV_ACCESS_REMOTE_READ : IBV_ACCESS_RELAXED_ORDERING;
  return cache_.acquire(memory.memory, kind, [&] { return pin(memory, access); });
}

void Adapter::release(Region* region) {
  if (region != nullptr) cache_.release(region);
}

Registration Adapter::pin(const sdk::NetDeviceMemory& memory, unsigned access) const {
  const auto address = reinterpret_cast<uintptr_t>(memory.memory.data());
  const size_t size = memory.memory.size();
  // Hosts give the offset of the first page, and the kernel wants that of the first byte.
  const uint64_t page = getpagesize();
  const uint64_t offset = memory.dma_buf_offset / page * page + address % page;
  ibv_mr* const made =
      memory.dma_buf >= 0
          ? ibv_reg_dmabuf_mr(domain(), offset, size, address, memory.dma_buf, static_cast<int>(access))
          : ibv_reg_mr_iova2(domain(), memory.memory.data(), size, address, access);
  return own<ibv_dereg_mr>(made, [&] {
    return "register " + std::to_string(size) +
           (memory.dma_buf >= 0 ? " bytes of a DMA-BUF with " : " bytes with ") + name_;
  });
}

Scratch::Scratch(const Adapter& adapter, size_t bytes) : pages_(nullptr, {bytes}) {
  void* const pages = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED) throw std::bad_alloc();
  pages_.reset(pages);
  registration_ = adapter.pin({{static_cast<std::byte*>(pages), bytes}}, IBV_ACCESS_LOCAL_WRITE);
}

void Scratch::Unmap::operator()(void* pages) const { munmap(pages, bytes); }

}  // namespace weft::verbs
