#pragma once

#include <nccl.h>

#include "bootstrap/secret.h"
#include "bootstrap/socket.h"

namespace weft::bootstrap {

// What an ncclUniqueId holds: where the ranks meet, and what they prove to each other.
struct JobId {
  SocketAddress root;
  Secret secret{};
  bool rank0_starts_root = false;  // Under NCCL_COMM_ID; otherwise the id's maker has started it.
  int32_t host = -1;               // For a child, the rank whose process has the root.
  int32_t old_ranks = 0;           // For a child that is larger than its parent: that one's size and hash.
  uint64_t parent = 0;
  OtherAddresses others;  // At which the root answers too.
  std::string host_name;  // Of that rank's machine, for errors, where it is known. It does not travel.

  // The id that NCCL_COMM_ID gives every process, or else a fresh one.
  static JobId make();
  static JobId fresh();

  // A fresh id whose root listens at those addresses, in this process. Requires the control lock.
  static JobId host_at(const Addresses& addresses);

  // NCCL_COMM_ID replaces an id that was never filled in. Throws ncclInvalidArgument if the bytes are no id.
  static JobId decode(const ncclUniqueId& id, std::string_view name = "an id");
  ncclUniqueId encode() const;

  // Equal on all ranks, whatever they call the link of a link-local address, and safe to show.
  uint64_t hash() const {
    return first_word(derive(secret, SocketAddress::of_octets(root.octets()).with_port(root.port()).text()));
  }
};

}  // namespace weft::bootstrap
