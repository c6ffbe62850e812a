// A net plugin as the core sees it, whatever its ABI version.
#pragma once

#include <weft/abi/net_common.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/pci.h"
#include "plugin/discovery.h"

namespace weft::plugin {

struct NetDevice {
  std::string name;
  int megabits_per_second = 0;
  size_t max_message_bytes = 0;
  // As the plugin gives them, unchecked.
  int memory_kinds = 0;
  int max_connections = 0;
  int max_grouped_receives = 0;
  std::string pci_path;
  bool host_driven = true;
};

// What the listening end sends to the connecting one.
struct NetHandle {
  alignas(std::max_align_t) std::array<std::byte, NCCL_NET_HANDLE_MAXSIZE> bytes{};  // The plugin's.
  std::array<char, 64> plugin{};                                                     // The start of its name.
};

// One communicator's context in a plugin, finalized on destruction. A failed call throws Error, with the
// plugin's name and its own warning in the text. Calls on any one connection must not overlap.
class Net {
 public:
  // The plugin's objects; never defined.
  struct Listener;
  struct Connection;
  struct Registration;
  struct Request;

  virtual ~Net() = default;

  virtual const Library& library() const = 0;  // Where tuners and profilers are looked for too.
  virtual bool is_bundled() const = 0;
  virtual bool may_lose_sends_on_close() const = 0;  // Also finished ones, if the peer is slow to read.
  virtual const std::string& name() const = 0;
  virtual std::span<const NetDevice> devices() const = 0;   // Never empty.
  virtual std::span<const int> chosen_devices() const = 0;  // For this rank's links. Never empty.
  virtual size_t largest_message() const = 0;               // That all of those take.

  // Set-up. connect and accept return null for "not yet"; connect must get the same handle object each time.
  virtual Listener* listen(int device, NetHandle& handle) = 0;
  virtual Connection* connect(int device, NetHandle& handle) = 0;
  virtual Connection* accept(Listener* listener) = 0;
  // The other direction of the same connection, as in <weft/detail/two_way.h>.
  virtual bool can_turn_around() const = 0;
  virtual Connection* turn_around(Connection* connection) = 0;
  // May be null. `kind` is NCCL_PTR_HOST, or another that the device has among its memory_kinds.
  virtual Registration* register_memory(Connection* connection, std::span<std::byte> memory,
                                        int kind = NCCL_PTR_HOST) = 0;

  // Transfers. Null means that nothing was posted: try again later. Test only a connection's oldest request.
  virtual Request* send(Connection* connection, std::span<std::byte> message, Registration* memory, int tag,
                        void* profiler_handle = nullptr) = 0;
  virtual Request* receive(Connection* connection, std::span<std::byte> room, Registration* memory, int tag,
                           void* profiler_handle = nullptr) = 0;
  virtual bool test(Request* request) = 0;

  // Makes what was received into device memory visible there. Here null means that it is done.
  virtual Request* flush(Connection* connection, std::span<std::byte> received, Registration* memory) = 0;

  // The rest of the contract, which `weft check` tries and links do without.
  struct Buffer {
    std::span<std::byte> room;
    Registration* memory;
    int tag;
  };
  static constexpr int kLargestGroup = 32;
  virtual int max_requests() const = 0;  // Receives open on one connection.
  virtual Request* receive_group(Connection* connection, std::span<const Buffer> group) = 0;
  virtual bool test(Request* request, int* sizes) = 0;  // Null, or one for each buffer.

  // Teardown must run to its end, so these log a failure and go on.
  virtual void deregister_memory(Connection* connection, Registration* memory) noexcept = 0;
  virtual void close_sender(Connection* connection) noexcept = 0;
  virtual void close_receiver(Connection* connection) noexcept = 0;
  virtual void close_listener(Listener* listener) noexcept = 0;
};

struct NetRequest {
  uint64_t communicator_id = 0;
  int traffic_class = -1;
  std::optional<std::string> name;  // Take only a table of this name, in any letter case.
  // Takes the plugin's own events. An old plugin keeps the first one that it is given for the whole process.
  ncclProfilerCallback_t profiler = nullptr;
  Whereabouts rank;
};

// The first candidate that loads, starts and has a device: those of NCCL_NET_PLUGIN, then the bundled ones.
// If there is none, throws ncclInvalidUsage with each path tried and why it dropped out.
std::unique_ptr<Net> open_net(const NetRequest& request);

// Tries every candidate, in order, for `weft info`. Only the one that open_net would take has no problem.
std::vector<Finding> survey_nets();

}  // namespace weft::plugin
