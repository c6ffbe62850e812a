#include "gpu/net_links.h"

#include <algorithm>

#include "base/log.h"

namespace weft::gpu {

NetLinks::NetLinks(std::shared_ptr<RankMemory> memory, bootstrap::Mesh& mesh, int rank, link::NetOrReason net,
                   bool may_lend)
    : memory_(std::move(memory)),
      may_lend_(may_lend),
      made_(mesh.roster().size() * link::kLanes),
      ready_(made_.size()),
      route_(std::move(net), mesh, rank, std::bind_front(&NetLinks::make_link, this),
             [this](link::LinkKey key) {
               ready_[index_of(key)] = made_[index_of(key)];
               Doorbell::of_this_process().ring();
             }) {}

std::shared_ptr<link::NetChannels> NetLinks::make_link(link::LinkKey key, link::NetChannels::Ends ends) {
  const plugin::NetDevice& nic = ends.net->devices()[ends.net->chosen_devices().front()];
  const bool on_device = may_lend_ && (nic.memory_kinds & NCCL_PTR_CUDA) != 0;
  log::info(NCCL_INIT | NCCL_NET, "rank {}'s link to {} is {}", ends.rank, ends.peer_name,
            on_device ? "registered directly" : "staged through the host");
  const auto relay = std::make_shared<Relay>(std::move(ends), memory_, on_device);
  made_[index_of(key)] = relay.get();
  return {relay, &relay->channels()};
}

bool NetLinks::is_ready(link::LinkKey key) {
  if (ready_[index_of(key)] != nullptr) return true;
  const bootstrap::ControlLock lock;
  route_.begin(key);
  return false;
}

void NetLinks::on_message(int peer, bootstrap::Message& message) {
  route_.on_message({peer, link::take_lane(message)}, message);
}

std::vector<link::LinkKey> NetLinks::close_up_to(link::Lane last) {
  std::vector<link::LinkKey> closed;
  {
    const std::lock_guard lock(in_use_);
    for (size_t index = 0; index < ready_.size(); ++index) {
      if (is_up_to(last, key_at(index)) && ready_[index].exchange(nullptr) != nullptr)
        closed.push_back(key_at(index));
    }
  }
  const bootstrap::ControlLock lock;
  route_.close_up_to(last);
  return closed;
}

bool NetLinks::pump() {
  const std::shared_lock lock(in_use_);
  bool progressed = false;
  for (Relay* relay : ready_) progressed |= relay != nullptr && relay->pump();
  return progressed;
}

bool NetLinks::is_flushed() const {
  const std::shared_lock lock(in_use_);
  return std::all_of(ready_.begin(), ready_.end(),
                     [](const Relay* relay) { return relay == nullptr || relay->is_flushed(); });
}

}  // namespace weft::gpu
