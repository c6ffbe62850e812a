// Every setting that the core reads.
#pragma once

#include <array>

#include "base/param.h"

namespace weft::params {

enum class Verbosity { none, version, warn, info, abort, trace };
inline constexpr std::array kVerbosityWords{"NONE", "VERSION", "WARN", "INFO", "ABORT", "TRACE"};
inline constexpr ChoiceParam<Verbosity> kDebug{"NCCL_DEBUG", Verbosity::version, kVerbosityWords,
                                               "How much is logged."};

inline constexpr Param kCommId{"NCCL_COMM_ID", "host:port at which rank 0 starts the rendezvous."};
inline constexpr Param kJobSecret{"WEFT_JOB_SECRET", "What ranks prove to each other under NCCL_COMM_ID."};
inline constexpr Param kSocketIfname{"NCCL_SOCKET_IFNAME", "Interfaces that TCP may use."};
inline constexpr Param kSocketFamily{"NCCL_SOCKET_FAMILY", "AF_INET or AF_INET6, to use only that family."};
inline constexpr Param kHostId{"NCCL_HOSTID", "Ranks with different values count as different machines."};
inline constexpr IntegerParam kInitTimeout{
    "WEFT_INIT_TIMEOUT", 600, {1, 1'000'000}, "Seconds that init waits for the other ranks."};
inline constexpr IntegerParam kTimeout{
    "WEFT_TIMEOUT", 0, {0, 1'000'000}, "Seconds without progress after which a call fails; 0 is never."};
inline constexpr FlagParam kBlocking{"NCCL_COMM_BLOCKING", "Overrides ncclConfig_t.blocking."};

inline constexpr FlagParam kShmDisable{"NCCL_SHM_DISABLE", "Use the net plugin within a machine too."};
inline constexpr FlagParam kP2pDisable{"NCCL_P2P_DISABLE", "Never read a peer's buffers in place."};
inline constexpr Param kNet{"NCCL_NET", "Use only the net plugin of this name."};
inline constexpr Param kNetPlugin{"NCCL_NET_PLUGIN", "Net plugin libraries to try before the bundled one."};
inline constexpr Param kPluginPath{"WEFT_PLUGIN_PATH", "Folders in which to look for plugins."};
inline constexpr IntegerParam kBufferSize{
    "NCCL_BUFFSIZE", 512 << 10, {4 << 10, 256 << 20}, "Bytes that a link holds in flight each way."};
inline constexpr IntegerParam kSpinMicroseconds{
    "WEFT_SPIN_US", 50, {0, 1'000'000'000}, "Microseconds that a wait spins before it yields."};

inline constexpr Param kAlgorithm{"NCCL_ALGO", "The schedules to choose from."};
inline constexpr FlagParam kDeterministic{"WEFT_DETERMINISTIC", "Reduce in rank order, whatever the size."};

}  // namespace weft::params
