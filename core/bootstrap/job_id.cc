#include "bootstrap/job_id.h"

#include <atomic>
#include <cstring>

#include "base/log.h"
#include "base/params.h"
#include "bootstrap/root.h"

namespace weft::bootstrap {
namespace {

constexpr uint64_t kMagic = 0x7765'6674'0000'0000 | kWireVersion;

std::optional<JobId> from_settings() {
  const auto address = params::kCommId.text();
  if (!address) return std::nullopt;
  JobId id{.rank0_starts_root = true};
  try {
    id.root = detail::parse_address(*address);
  } catch (const std::invalid_argument& error) {
    fail(ncclInvalidArgument, "NCCL_COMM_ID={}: {}", *address, error.what());
  }
  if (id.root.port() == 0) fail(ncclInvalidArgument, "NCCL_COMM_ID={}: the port must not be 0", *address);
  const auto secret = params::kJobSecret.text();
  if (static std::atomic_flag warned; !secret && !warned.test_and_set()) {
    log::warn("NCCL_COMM_ID is set without WEFT_JOB_SECRET, so anyone who reaches {} can join the job",
              *address);
  }
  id.secret = derive({}, secret.value_or(""));
  return id;
}

}  // namespace

JobId JobId::make() {
  const auto given = from_settings();
  return given ? *given : fresh();
}

JobId JobId::fresh() {
  const Addresses addresses = own_addresses(std::nullopt);
  const ControlLock lock;
  return host_at(addresses);
}

JobId JobId::host_at(const Addresses& addresses) {
  Fd listener = listen_tcp(addresses);
  const JobId id{.root = addresses.front().with_port(SocketAddress::local_end_of(listener.get()).port()),
                 .secret = random_secret(),
                 .others = OtherAddresses::among(addresses)};
  LoopClient::release(std::make_unique<Root>(std::move(listener), id.secret, addresses));
  return id;
}

ncclUniqueId JobId::encode() const {
  ncclUniqueId id{};
  static_assert(sizeof kMagic + offsetof(JobId, host_name) <= sizeof id);
  // Laid out as a message, but with no allocation: a failure now would leave the root without an owner.
  void* next = id.internal;
  const auto put = [&](const auto&... field) { ((next = mempcpy(next, &field, sizeof field)), ...); };
  put(kMagic, root, secret, rank0_starts_root, host, old_ranks, parent, others);
  return id;
}

JobId JobId::decode(const ncclUniqueId& id, std::string_view name) {
  Message fields = Message::received(Kind::join, {id.internal, sizeof id});
  if (const auto magic = fields.take<uint64_t>(); magic != kMagic) {
    if (const auto given = from_settings()) return *given;
    fail(ncclInvalidArgument, "{}, which begins {:#018x}, is not from this library's ncclGetUniqueId", name,
         magic);
  }
  return {fields.take<SocketAddress>(), fields.take<Secret>(),  fields.take<bool>(),
          fields.take<int32_t>(),       fields.take<int32_t>(), fields.take<uint64_t>(),
          fields.take<OtherAddresses>()};
}

}  // namespace weft::bootstrap
