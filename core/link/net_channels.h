#pragma once

#include <array>
#include <atomic>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/waiter.h"
#include "link/link.h"
#include "plugin/net.h"
#include "schedule/step.h"

namespace weft::link {

// The connections of one net link. A channel is one each way: the first is there from the start, and the
// others are made when they are first asked for. They take the rank's devices in turn. Set-up and destruction
// can block, and belong on the service thread.
class NetChannels {
 public:
  using Request = plugin::Net::Request;

  struct Ends {
    std::shared_ptr<plugin::Net> net;
    int rank;
    int peer;
    Lane lane;
    std::string peer_name;
    std::function<void(int channel)> begin_set_up;
  };

  // The memory that a connection may transfer, which must outlast this object.
  struct Area {
    std::span<std::byte> bytes;
    int kind = NCCL_PTR_HOST;
  };
  using Areas = std::vector<Area>;
  using AreasFor = std::function<Areas(int channel, bool sending)>;

  // Throws if the plugin takes no messages of that size.
  NetChannels(Ends ends, size_t largest_message, AreasFor areas_for);
  NetChannels(const NetChannels&) = delete;
  ~NetChannels();

  plugin::Net& net() const { return *ends_.net; }
  int peer() const { return ends_.peer; }

  // What one end tells the other about a channel.
  struct Offer {
    plugin::NetHandle handle;
    int32_t rails;
    int32_t two_way;      // One connection may serve both directions.
    uint64_t unused = 0;  // Leaves no padding to carry stray bytes.
  };

  // Over how many devices a bulk message is spread: as many as both ends have.
  int rails() const { return rails_; }

  // Whether transfers may use memory outside the areas, until the connections are cut.
  bool takes_any_memory() const { return takes_any_memory_; }

  // Closes the usable connections at once, for a plugin that takes any memory. Transfers then fail.
  void cut() noexcept;

  // A channel's set-up, in this order. The middle two are repeated until they return true.
  Offer listen(int channel);
  bool connect(int channel, Offer& peers);
  bool accept(int channel);
  void put_to_use(int channel) { channels_[channel].usable.store(true, std::memory_order_release); }

  bool is_usable(int channel) const { return channels_[channel].usable.load(std::memory_order_acquire); }

  // The same, but it has the channel made, and those before it.
  bool ask_for(int channel) {
    while (asked_for_ <= channel) ends_.begin_set_up(asked_for_++);
    return is_usable(channel);
  }

  // As in plugin::Net, for bytes in the area of that number.
  Request* send(int channel, size_t area, std::span<std::byte> message,
                void* profiler_handle = nullptr) const {
    const End& end = channels_[channel].out;
    return net().send(end.connection, message, end.registrations[area], ends_.rank, profiler_handle);
  }
  Request* receive(int channel, size_t area, std::span<std::byte> room,
                   void* profiler_handle = nullptr) const {
    const End& end = channels_[channel].in;
    return net().receive(end.connection, room, end.registrations[area], ends_.peer, profiler_handle);
  }
  Request* flush(int channel, size_t area, std::span<std::byte> received) const {
    const End& end = channels_[channel].in;
    return net().flush(end.connection, received, end.registrations[area]);
  }

  // Returns what `transfer` does. Once one has thrown it returns false for a while, and then throws that.
  template <typename Transfer>
  bool guarded(Transfer transfer) {
    if (broken_ || is_cut_) [[unlikely]] {
      await_verdict();
      return false;
    }
    try {
      return transfer();
    } catch (const Error& error) {
      break_down(error);
      return false;
    }
  }

 private:
  struct End {
    plugin::Net::Connection* connection = nullptr;
    std::vector<plugin::Net::Registration*> registrations;
  };
  struct Channel {
    plugin::Net::Listener* listener = nullptr;
    End out, in;
    bool two_way = false;
    std::atomic<bool> usable = false;
  };

  int own_rails() const;
  bool offers_two_way() const;
  int device_of(int channel) const;
  void close(Channel& channel) const noexcept;
  bool open(int channel, bool sending, plugin::Net::Connection* connection);
  void break_down(const Error& error);
  void await_verdict() const;

  Ends ends_;
  AreasFor areas_for_;
  std::array<Channel, schedule::kMostChannels> channels_;
  int asked_for_ = 1;
  int rails_ = 1;
  bool takes_any_memory_ = net().is_bundled();
  bool is_cut_ = false;
  std::optional<Error> broken_;
  Clock::time_point broken_at_;
};

}  // namespace weft::link
