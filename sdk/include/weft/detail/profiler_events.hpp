// Copies a profiler's event between the descriptors of any two ABI versions: down for the host, and up for
// the SDK.
#pragma once

#include <weft/abi/profiler.h>

#include <array>
#include <cstring>

namespace weft::detail {

// v1 has numbers where later versions have these names.
inline constexpr std::array kProfiledFunctions{"Broadcast", "Reduce",   "AllGather", "ReduceScatter",
                                               "AllReduce", "SendRecv", "Send",      "Recv"};
inline constexpr std::array kProfiledTypes{"ncclInt8",    "ncclUint8",    "ncclInt32",      "ncclUint32",
                                           "ncclInt64",   "ncclUint64",   "ncclFloat16",    "ncclFloat32",
                                           "ncclFloat64", "ncclBfloat16", "ncclFloat8e4m3", "ncclFloat8e5m2"};
inline constexpr std::array kProfiledAlgorithms{
    "TREE", "RING", "COLLNET_DIRECT", "COLLNET_CHAIN", "NVLS", "NVLS_TREE", "PAT"};
inline constexpr std::array kProfiledProtocols{"LL", "LL128", "SIMPLE"};

template <typename Names>
void copy_name(const char* from, const char*& to, const Names& /*names*/, uint8_t /*other*/ = 0) {
  to = from;
}

template <typename Names>
void copy_name(uint8_t from, const char*& to, const Names& names, uint8_t /*other*/ = 0) {
  to = from < names.size() ? names[from] : "Unknown";
}

template <typename Names>
void copy_name(const char* from, uint8_t& to, const Names& names, uint8_t other = 0) {
  to = other;
  for (size_t i = 0; i < names.size(); ++i) {
    if (std::strcmp(from, names[i]) == 0) to = static_cast<uint8_t>(i);
  }
}

template <typename Coll>
auto& channels_of(Coll& coll) {
  if constexpr (requires { coll.nMaxChannels; }) {
    return coll.nMaxChannels;
  } else {
    return coll.nChannels;
  }
}

template <typename From, typename To>
void copy_call(const From& from, To& to) {
  constexpr uint8_t kSendRecv = 5;  // Which is what NCCL makes of a collective that v1 has no number for.
  copy_name(from.func, to.func, kProfiledFunctions, kSendRecv);
  copy_name(from.datatype, to.datatype, kProfiledTypes);
  to.count = from.count;
}

// For the events of v1 to v4. `to` starts as all zero, and its parent is left to the caller.
template <typename From, typename To>
void copy_early_event(const From& from, To& to) {
  to.type = static_cast<decltype(to.type)>(from.type);
  to.rank = from.rank;
  if (from.type == ncclProfileColl) {
    copy_call(from.coll, to.coll);
    to.coll.seqNumber = from.coll.seqNumber;
    to.coll.sendBuff = from.coll.sendBuff;
    to.coll.recvBuff = from.coll.recvBuff;
    to.coll.root = from.coll.root;
    channels_of(to.coll) = channels_of(from.coll);
    to.coll.nWarps = from.coll.nWarps;
    copy_name(from.coll.algo, to.coll.algo, kProfiledAlgorithms);
    copy_name(from.coll.proto, to.coll.proto, kProfiledProtocols);
  } else if (from.type == ncclProfileP2p) {
    copy_call(from.p2p, to.p2p);
    to.p2p.buff = from.p2p.buff;
    to.p2p.peer = from.p2p.peer;
    if constexpr (requires { to.p2p.nChannels = from.p2p.nChannels; }) to.p2p.nChannels = from.p2p.nChannels;
  } else if (from.type == ncclProfileProxyOp) {
    to.proxyOp = from.proxyOp;
  } else if (from.type == ncclProfileProxyStep) {
    to.proxyStep = from.proxyStep;
  }
  if constexpr (requires { to.netPlugin = from.netPlugin; }) {
    if (from.type == ncclProfileNetPlugin) to.netPlugin = from.netPlugin;
    if (from.type == ncclProfileKernelCh) to.kernelCh.channelId = from.kernelCh.channelId;
  }
  if constexpr (requires { to.kernelCh.pTimer = from.kernelCh.pTimer; }) {
    if (from.type == ncclProfileKernelCh) to.kernelCh.pTimer = from.kernelCh.pTimer;
  }
}

// From v5 on, versions only append to each part, so an older descriptor is the start of a newer one.
template <typename Descriptor>
inline constexpr bool kIsPrefixOfNewest = sizeof(Descriptor::type) == sizeof(uint64_t);

}  // namespace weft::detail
