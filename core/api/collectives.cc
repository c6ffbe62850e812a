// The data calls: each checks its arguments and submits a host::Call.
#include <fmt/format.h>

#include <algorithm>
#include <cstddef>

#include "api/call_config.h"
#include "api/gpu_group.h"

using namespace weft;
using namespace weft::api;
using schedule::Collective;

namespace {

// How much of a buffer a call uses, in units of its count.
enum class Size { none, one, one_at_root, all, all_at_root };

struct Signature {
  Collective collective;
  Size input;
  Size output;
  const char* count_name = "count";
  const char* root_name = nullptr;
  const char* input_name = "sendbuff";
  const char* output_name = "recvbuff";
};

constexpr Signature kAllReduce{Collective::all_reduce, Size::one, Size::one};
constexpr Signature kReduce{Collective::reduce, Size::one, Size::one_at_root, "count", "root"};
constexpr Signature kBroadcast{Collective::broadcast, Size::one_at_root, Size::one, "count", "root"};
constexpr Signature kAllGather{Collective::all_gather, Size::one, Size::all, "sendcount"};
constexpr Signature kReduceScatter{Collective::reduce_scatter, Size::all, Size::one, "recvcount"};
constexpr Signature kAlltoAll{Collective::all_to_all, Size::all, Size::all};
constexpr Signature kGather{Collective::gather, Size::one, Size::all_at_root, "count", "root"};
constexpr Signature kScatter{Collective::scatter, Size::all_at_root, Size::one, "count", "root"};

struct Arguments {
  const void* input = nullptr;
  void* output = nullptr;
  size_t count = 0;
  int type = ncclUint8;
  int op = ncclSum;
  int root = 0;
};

bool overflows(size_t count, size_t factor) {
  ptrdiff_t product = 0;
  return __builtin_mul_overflow(count, factor, &product);
}

bool is_used(const Request& request, Size size) {
  const bool only_root = size == Size::one_at_root || size == Size::all_at_root;
  return request.call.count > 0 && size != Size::none &&
         (!only_root || request.call.root == request.comm->rank());
}

[[gnu::always_inline]] inline void check_buffer(const Request& request, const Signature& signature,
                                                const void* buffer, const char* name, Size size) {
  const host::Call& call = request.call;
  // Every rank judges the count alike, so that none is left waiting for one that refused it.
  const size_t blocks = size == Size::all || size == Size::all_at_root ? request.comm->size() : 1;
  if (overflows(call.count, blocks * kElementTypes[call.type].bytes)) {
    fail(ncclInvalidArgument, "{} {} of {} is more bytes than memory can hold", signature.count_name,
         call.count, kElementTypes[call.type].name);
  }
  if (buffer == nullptr && is_used(request, size)) {
    fail(ncclInvalidArgument, "{} is NULL, but {} is {}", name, signature.count_name, call.count);
  }
}

[[gnu::noinline]] void check_for_gpu(Request& request, const Signature& signature, void* stream) {
  const gpu::Device& device = *request.comm->device();
  request.gpu_stream = checked_gpu_stream(device, stream);
  if (is_used(request, signature.input)) device.expect_reachable(request.call.input, signature.input_name);
  if (is_used(request, signature.output)) device.expect_reachable(request.call.output, signature.output_name);
}

[[gnu::cold]] void log_call(Collective collective, Arguments given, ncclComm_t comm, int ranks,
                            void* stream) {
  log::info(NCCL_COLL,
            "{}: sendbuff {} recvbuff {} count {} datatype {} op {} root {} comm {} [nranks={}] stream {}",
            name(collective), given.input, given.output, given.count, given.type, given.op, given.root,
            fmt::ptr(comm), ranks, stream);
}

[[gnu::always_inline]] inline Request checked(const Signature& signature, const Arguments& given,
                                              ncclComm_t comm, void* stream) {
  Request request{initialized(comm), signature.collective,     given.input, given.output,
                  given.count,       checked_type(given.type), given.root};
  if (request.comm->logs_calls()) log_call(signature.collective, given, comm, request.comm->size(), stream);
  if (signature.root_name != nullptr && (given.root < 0 || given.root >= request.comm->size())) {
    fail(ncclInvalidArgument, "{} {} is not a rank of the {} in this communicator", signature.root_name,
         given.root, request.comm->size());
  }
  if (given.op >= 0 && given.op < ncclNumOps) {
    request.call.op = static_cast<host::Operator>(given.op);
  } else {
    request.comm->operators().apply(given.op, request.call);
  }
  check_buffer(request, signature, given.input, signature.input_name, signature.input);
  check_buffer(request, signature, given.output, signature.output_name, signature.output);
  if (request.comm->device() != nullptr) [[unlikely]] {
    check_for_gpu(request, signature, stream);
  } else if (stream != nullptr) {
    request.stream = live_stream(stream);
  }
  return request;
}

// A template, so that each export keeps only the checks that it needs.
template <const Signature& kSignature>
ncclResult_t call(const Arguments& given, ncclComm_t comm, void* stream) {
  return c_boundary([&] { return submit(checked(kSignature, given, comm, stream)); });
}

// One copy of the checks for all the rarer calls.
[[gnu::noinline]] Request checked_out_of_line(const Signature& signature, const Arguments& given,
                                              ncclComm_t comm, void* stream) {
  return checked(signature, given, comm, stream);
}

ncclResult_t configured_call(const Signature& signature, const Arguments& given, ncclComm_t comm,
                             void* stream, const ncclCollConfig_t* config) {
  return c_boundary([&] {
    Request request = checked_out_of_line(signature, given, comm, stream);
    if (config != nullptr) configure(request, config);
    return submit(std::move(request));
  });
}

// The bias is read once the output has been written.
void add_bias(Request& request, const void* acc) {
  const auto bias = reinterpret_cast<uintptr_t>(non_null(acc, "acc"));
  const auto output = reinterpret_cast<uintptr_t>(request.call.output);
  if (std::max(bias, output) - std::min(bias, output) < request.call.bytes())
    fail(ncclInvalidArgument, "acc {} overlaps recvbuff {}", acc, static_cast<void*>(request.call.output));
  if (const gpu::Device* device = request.comm->device()) device->expect_reachable(acc, "acc");
  request.add_extras().bias = static_cast<const std::byte*>(acc);
}

// One side of an AlltoAllv.
struct UnevenSide {
  const char* buffer_name;
  const void* buffer;
  const char* counts_name;
  const size_t* counts;
  const char* offsets_name;
  const size_t* offsets;

  schedule::Range bytes_for(int peer, size_t element_bytes) const {
    const size_t count = non_null(counts, counts_name)[peer];
    const size_t offset = count > 0 ? non_null(offsets, offsets_name)[peer] : 0;
    if (count + offset < count || overflows(count + offset, element_bytes)) {
      fail(ncclInvalidArgument, "{0}[{2}] {3} at {1}[{2}] {4} is more bytes than memory can hold",
           counts_name, offsets_name, peer, count, offset);
    }
    if (buffer == nullptr && count > 0)
      fail(ncclInvalidArgument, "{} is NULL, but {}[{}] is {}", buffer_name, counts_name, peer, count);
    return {offset * element_bytes, count * element_bytes};
  }

  void check_for_gpu(const gpu::Device& device, int ranks) const {
    if (std::any_of(counts, counts + ranks, [](size_t count) { return count > 0; }))
      device.expect_reachable(buffer, buffer_name);
  }
};

}  // namespace

ncclResult_t ncclAllReduce(const void* sendbuff, void* recvbuff, size_t count, ncclDataType_t datatype,
                           ncclRedOp_t op, ncclComm_t comm, void* stream) {
  return call<kAllReduce>({sendbuff, recvbuff, count, datatype, op}, comm, stream);
}

ncclResult_t ncclReduce(const void* sendbuff, void* recvbuff, size_t count, ncclDataType_t datatype,
                        ncclRedOp_t op, int root, ncclComm_t comm, void* stream) {
  return call<kReduce>({sendbuff, recvbuff, count, datatype, op, root}, comm, stream);
}

ncclResult_t ncclBroadcast(const void* sendbuff, void* recvbuff, size_t count, ncclDataType_t datatype,
                           int root, ncclComm_t comm, void* stream) {
  return call<kBroadcast>({sendbuff, recvbuff, count, datatype, ncclSum, root}, comm, stream);
}

ncclResult_t ncclBcast(void* buff, size_t count, ncclDataType_t datatype, int root, ncclComm_t comm,
                       void* stream) {
  static constexpr Signature kSignature{
      Collective::broadcast, Size::one, Size::one, "count", "root", "buff", "buff"};
  return call<kSignature>({buff, buff, count, datatype, ncclSum, root}, comm, stream);
}

ncclResult_t ncclAllGather(const void* sendbuff, void* recvbuff, size_t sendcount, ncclDataType_t datatype,
                           ncclComm_t comm, void* stream) {
  return call<kAllGather>({sendbuff, recvbuff, sendcount, datatype}, comm, stream);
}

ncclResult_t ncclReduceScatter(const void* sendbuff, void* recvbuff, size_t recvcount,
                               ncclDataType_t datatype, ncclRedOp_t op, ncclComm_t comm, void* stream) {
  return call<kReduceScatter>({sendbuff, recvbuff, recvcount, datatype, op}, comm, stream);
}

ncclResult_t ncclAlltoAll(const void* sendbuff, void* recvbuff, size_t count, ncclDataType_t datatype,
                          ncclComm_t comm, void* stream) {
  return call<kAlltoAll>({sendbuff, recvbuff, count, datatype}, comm, stream);
}

ncclResult_t ncclAlltoAllv(const void* sendbuff, const size_t* sendcounts, const size_t* sdispls,
                           void* recvbuff, const size_t* recvcounts, const size_t* rdispls,
                           ncclDataType_t datatype, ncclComm_t comm, void* stream) {
  static constexpr Signature kSignature{Collective::all_to_all_v, Size::none, Size::none};
  return c_boundary([&] {
    Request request = checked(kSignature, {sendbuff, recvbuff, 0, datatype}, comm, stream);
    const UnevenSide sending{"sendbuff", sendbuff, "sendcounts", sendcounts, "sdispls", sdispls};
    const UnevenSide receiving{"recvbuff", recvbuff, "recvcounts", recvcounts, "rdispls", rdispls};
    request.call.uneven.reserve(request.comm->size());
    for (int peer = 0; peer < request.comm->size(); ++peer) {
      const schedule::Range out = sending.bytes_for(peer, kElementTypes[request.call.type].bytes);
      const schedule::Range in = receiving.bytes_for(peer, kElementTypes[request.call.type].bytes);
      request.call.uneven.push_back({out.count, out.offset, in.count, in.offset});
    }
    if (const int self = request.comm->rank(); sendcounts[self] != recvcounts[self]) {
      fail(ncclInvalidArgument, "sendcounts[{0}] {1} and recvcounts[{0}] {2}, the rank's own, differ", self,
           sendcounts[self], recvcounts[self]);
    }
    if (const gpu::Device* device = request.comm->device()) {
      sending.check_for_gpu(*device, request.comm->size());
      receiving.check_for_gpu(*device, request.comm->size());
    }
    return submit(std::move(request));
  });
}

ncclResult_t ncclGather(const void* sendbuff, void* recvbuff, size_t count, ncclDataType_t datatype, int root,
                        ncclComm_t comm, void* stream) {
  return call<kGather>({sendbuff, recvbuff, count, datatype, ncclSum, root}, comm, stream);
}

ncclResult_t ncclScatter(const void* sendbuff, void* recvbuff, size_t count, ncclDataType_t datatype,
                         int root, ncclComm_t comm, void* stream) {
  return call<kScatter>({sendbuff, recvbuff, count, datatype, ncclSum, root}, comm, stream);
}

ncclResult_t ncclSend(const void* sendbuff, size_t count, ncclDataType_t datatype, int peer, ncclComm_t comm,
                      void* stream) {
  static constexpr Signature kSignature{Collective::send, Size::one, Size::none, "count", "peer"};
  return call<kSignature>({sendbuff, nullptr, count, datatype, ncclSum, peer}, comm, stream);
}

ncclResult_t ncclRecv(void* recvbuff, size_t count, ncclDataType_t datatype, int peer, ncclComm_t comm,
                      void* stream) {
  static constexpr Signature kSignature{Collective::recv, Size::none, Size::one, "count", "peer"};
  return call<kSignature>({nullptr, recvbuff, count, datatype, ncclSum, peer}, comm, stream);
}

ncclResult_t weftBarrier(ncclComm_t comm, void* stream) {
  static constexpr Signature kSignature{Collective::barrier, Size::none, Size::none};
  return call<kSignature>({.count = 1}, comm, stream);
}

ncclResult_t ncclAllReduceConfig(const void* sendbuff, void* recvbuff, size_t count, ncclDataType_t datatype,
                                 ncclRedOp_t op, ncclComm_t comm, void* stream,
                                 const ncclCollConfig_t* config) {
  return configured_call(kAllReduce, {sendbuff, recvbuff, count, datatype, op}, comm, stream, config);
}

ncclResult_t ncclReduceConfig(const void* sendbuff, void* recvbuff, size_t count, ncclDataType_t datatype,
                              ncclRedOp_t op, int root, ncclComm_t comm, void* stream,
                              const ncclCollConfig_t* config) {
  return configured_call(kReduce, {sendbuff, recvbuff, count, datatype, op, root}, comm, stream, config);
}

ncclResult_t ncclBroadcastConfig(const void* sendbuff, void* recvbuff, size_t count, ncclDataType_t datatype,
                                 int root, ncclComm_t comm, void* stream, const ncclCollConfig_t* config) {
  return configured_call(kBroadcast, {sendbuff, recvbuff, count, datatype, ncclSum, root}, comm, stream,
                         config);
}

ncclResult_t ncclAllGatherConfig(const void* sendbuff, void* recvbuff, size_t sendcount,
                                 ncclDataType_t datatype, ncclComm_t comm, void* stream,
                                 const ncclCollConfig_t* config) {
  return configured_call(kAllGather, {sendbuff, recvbuff, sendcount, datatype}, comm, stream, config);
}

ncclResult_t ncclReduceScatterConfig(const void* sendbuff, void* recvbuff, size_t recvcount,
                                     ncclDataType_t datatype, ncclRedOp_t op, ncclComm_t comm, void* stream,
                                     const ncclCollConfig_t* config) {
  return configured_call(kReduceScatter, {sendbuff, recvbuff, recvcount, datatype, op}, comm, stream, config);
}

ncclResult_t ncclAlltoAllConfig(const void* sendbuff, void* recvbuff, size_t count, ncclDataType_t datatype,
                                ncclComm_t comm, void* stream, const ncclCollConfig_t* config) {
  return configured_call(kAlltoAll, {sendbuff, recvbuff, count, datatype}, comm, stream, config);
}

ncclResult_t ncclGatherConfig(const void* sendbuff, void* recvbuff, size_t count, ncclDataType_t datatype,
                              int root, ncclComm_t comm, void* stream, const ncclCollConfig_t* config) {
  return configured_call(kGather, {sendbuff, recvbuff, count, datatype, ncclSum, root}, comm, stream, config);
}

ncclResult_t ncclScatterConfig(const void* sendbuff, void* recvbuff, size_t count, ncclDataType_t datatype,
                               int root, ncclComm_t comm, void* stream, const ncclCollConfig_t* config) {
  return configured_call(kScatter, {sendbuff, recvbuff, count, datatype, ncclSum, root}, comm, stream,
                         config);
}

ncclResult_t ncclAllReduceWithBias(const void* sendbuff, void* recvbuff, size_t count,
                                   ncclDataType_t datatype, ncclRedOp_t op, ncclComm_t comm, void* stream,
                                   const void* acc) {
  const Arguments given{sendbuff, recvbuff, count, datatype, op};
  return c_boundary([&] {
    Request request = checked_out_of_line(kAllReduce, given, comm, stream);
    if (count > 0) add_bias(request, acc);
    return submit(std::move(request));
  });
}

ncclResult_t ncclAllToAll(const void* sendbuff, void* recvbuff, size_t count, ncclDataType_t datatype,
                          ncclComm_t comm, void* stream) {
  return ncclAlltoAll(sendbuff, recvbuff, count, datatype, comm, stream);
}

ncclResult_t ncclAllToAllv(const void* sendbuff, const size_t* sendcounts, const size_t* sdispls,
                           void* recvbuff, const size_t* recvcounts, const size_t* rdispls,
                           ncclDataType_t datatype, ncclComm_t comm, void* stream) {
  return ncclAlltoAllv(sendbuff, sendcounts, sdispls, recvbuff, recvcounts, rdispls, datatype, comm, stream);
}

ncclResult_t ncclRedOpCreatePreMulSum(ncclRedOp_t* op, void* scalar, ncclDataType_t datatype,
                                      ncclScalarResidence_t residence, ncclComm_t comm) {
  return c_boundary([=, type = static_cast<int>(datatype), where = static_cast<int>(residence)] {
    const Comms::Ref ref = initialized(comm);
    non_null(op, "op");
    if (where != ncclScalarDevice && where != ncclScalarHostImmediate) {
      fail(ncclInvalidArgument, "residence {} is no ncclScalarResidence_t", where);
    }
    if (const gpu::Device* device = ref->device(); device != nullptr && where == ncclScalarDevice)
      device->expect_reachable(non_null(scalar, "scalar"), "scalar");
    *op = static_cast<ncclRedOp_t>(
        ref->operators().create(checked_type(type), non_null(scalar, "scalar"), where == ncclScalarDevice));
  });
}

ncclResult_t ncclRedOpDestroy(ncclRedOp_t op, ncclComm_t comm) {
  return c_boundary([comm, number = static_cast<int>(op)] { live(comm)->operators().destroy(number); });
}
