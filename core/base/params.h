// Every setting that Weft and its own plugins read. The build lists the declarations for `weft config`, so
// each starts a line with "inline constexpr", its type and its name. Their help is docs/settings.md.
#pragma once

#include <weft/abi/common.h>

#include <array>

#include "base/param.h"

namespace weft::params {

// Where settings come from.
inline constexpr Param kConfFile{"NCCL_CONF_FILE",
                                 "A file of settings, read in place of `~/.nccl.conf` and `~/.rccl.conf`."};
inline constexpr Param kSystemConfDir{"WEFT_SYSTEM_CONF_DIR",
                                      "The folder of `nccl.conf` and `rccl.conf`, in place of `/etc`."};
inline constexpr Param kEnvPlugin{"NCCL_ENV_PLUGIN",
                                  "The env plugin: a path, `X` for `libnccl-env-X.so`, or `none`. Unset, "
                                  "`libnccl-env.so` if found."};
inline constexpr Param kConfDir{"WEFT_CONF_DIR", "The folder that the `directory` env plugin reads."};
inline constexpr Param kNoCache{
    "NCCL_NO_CACHE",
    "Names to read again at each use, separated by commas, or `ALL`. It is itself read once."};

// The log.
enum class Verbosity { none, version, warn, info, abort, trace };
inline constexpr std::array kVerbosityWords{"NONE", "VERSION", "WARN", "INFO", "ABORT", "TRACE"};
inline constexpr ChoiceParam<Verbosity> kDebug{
    "NCCL_DEBUG", Verbosity::none, kVerbosityWords,
    "`WARN` logs every error, and `INFO` also the settings and links chosen. Setting it to `NONE` silences "
    "the warnings that are otherwise always shown."};
inline constexpr auto kSubsystemWords = std::to_array<Param::Bits>({
    {"INIT", NCCL_INIT},
    {"COLL", NCCL_COLL},
    {"P2P", NCCL_P2P},
    {"SHM", NCCL_SHM},
    {"NET", NCCL_NET},
    {"GRAPH", NCCL_GRAPH},
    {"TUNING", NCCL_TUNING},
    {"ENV", NCCL_ENV},
    {"ALLOC", NCCL_ALLOC},
    {"CALL", NCCL_CALL},
    {"PROXY", NCCL_PROXY},
    {"NVLS", NCCL_NVLS},
    {"BOOTSTRAP", NCCL_BOOTSTRAP},
    {"REG", NCCL_REG},
    {"PROFILE", NCCL_PROFILE},
    {"RAS", NCCL_RAS},
    {"DESTROY", NCCL_DESTROY},
    {"VERBS", NCCL_DESTROY},  // RCCL's name for this bit.
    {"ALLOC_HOST", NCCL_ALLOC_HOST},
    {"ALL", NCCL_ALL},
});
inline constexpr MaskParam kDebugSubsystems{
    "NCCL_DEBUG_SUBSYS", NCCL_INIT | NCCL_BOOTSTRAP | NCCL_ENV, kSubsystemWords,
    "What is logged from `INFO` up, separated by commas. A leading `^` excludes."};
inline constexpr Param kDebugFile{
    "NCCL_DEBUG_FILE",
    "Takes the log from `WARN` up, in place of standard output. `%h` is the host "
    "name, `%p` the process id and `%%` a percent sign."};
enum class LevelNumbering { nccl, rccl };
inline constexpr std::array kLevelNumberingWords{"NCCL", "RCCL"};
inline constexpr ChoiceParam<LevelNumbering> kPluginLogLevels{
    "WEFT_PLUGIN_LOG_LEVELS", LevelNumbering::nccl, kLevelNumberingWords,
    "How plugins number their log levels. Recent RCCL headers put `ERROR` at 1 and the others one higher."};

// Meeting the other ranks.
inline constexpr Param kCommId{
    "NCCL_COMM_ID",
    "`ipv4:port`, `name:port` or `[ipv6]:port` at which rank 0 hosts the rendezvous. "
    "Replaces the unique id."};
inline constexpr SecretParam kJobSecret{
    "WEFT_JOB_SECRET",
    "What ranks prove to each other under `NCCL_COMM_ID`. Without it anyone "
    "who reaches the port can join, and Weft warns."};
inline constexpr Param kSocketIfname{"NCCL_SOCKET_IFNAME",
                                     "Interface name prefixes for TCP, separated by commas. A leading `^` "
                                     "excludes, and `=` matches whole names."};
inline constexpr Param kSocketFamily{"NCCL_SOCKET_FAMILY",
                                     "`AF_INET` or `AF_INET6`, to use only that family."};
inline constexpr Param kSocketThreads{
    "NCCL_SOCKET_NTHREADS",
    "Times `NCCL_NSOCKS_PERTHREAD`, the TCP streams that carry bulk data through an interface, up to 8. It "
    "starts no "
    "threads. With both unset, 4 on Amazon's and Google's cards, and otherwise 1."};
inline constexpr Param kSocketsPerThread{"NCCL_NSOCKS_PERTHREAD", "See `NCCL_SOCKET_NTHREADS`."};
inline constexpr Param kHostId{"NCCL_HOSTID", "Ranks with different values count as different machines."};
inline constexpr IntegerParam kInitTimeout{
    "WEFT_INIT_TIMEOUT", 600, {1, 1'000'000}, "Seconds that init waits for the other ranks."};
inline constexpr IntegerParam kTimeout{
    "WEFT_TIMEOUT", 0, {0, 1'000'000}, "Seconds without progress after which a call fails. 0 is never."};
inline constexpr IntegerParam kWarnAfter{
    "WEFT_WARN_AFTER",
    60,
    {0, 1'000'000},
    "Seconds in one call after which a warning names the ranks that have not joined it. 0 is never."};
inline constexpr IntegerParam kNetworkTimeout{
    "WEFT_NETWORK_TIMEOUT",
    30,
    {2, 900},
    "Seconds without an answer from a rank's machine after which the rank counts as dead. The machine of a "
    "slow or stopped rank still answers."};
enum class Checking : uint8_t { off, first, always };
inline constexpr std::array kCheckingWords{"off", "first", "always"};
inline constexpr ChoiceParam<Checking> kCheck{
    "WEFT_CHECK", Checking::always, kCheckingWords,
    "How often ranks compare their calls: never, on the first call of each shape, or always. The strictest "
    "rank decides. A message of the wrong size is refused in any case."};

// Plugins.
inline constexpr Param kPluginPath{"WEFT_PLUGIN_PATH",
                                   "Folders in which to look for plugins, separated by colons."};
inline constexpr Param kNetPlugin{"NCCL_NET_PLUGIN",
                                  "Net plugins to try before the bundled one: paths, or `X` for "
                                  "`libnccl-net-X.so`. Unset, `libnccl-net.so` "
                                  "if found. If none that is named works, init fails on every rank."};
inline constexpr Param kNet{
    "NCCL_NET", "Use only the net plugin of this name, such as `Socket`. Overrides `config.netName`."};
inline constexpr Param kTunerPlugin{"NCCL_TUNER_PLUGIN",
                                    "The tuner: a path, `X` for `libnccl-tuner-X.so`, or `none`. Unset, "
                                    "`libnccl-tuner.so` if found, or else the net plugin's library."};
inline constexpr Param kTunerConfigFile{"NCCL_TUNER_CONFIG_FILE",
                                        "The CSV file of the `table` tuner. Unset, `nccl_tuner.conf` in the "
                                        "working directory."};
inline constexpr Param kProfilerPlugin{
    "NCCL_PROFILER_PLUGIN",
    "Profilers, separated by commas: paths, `X` for `libnccl-profiler-X.so`, or `none`. Unset, "
    "`libnccl-profiler.so` if found, or else the net plugin's library."};
inline constexpr Param kOutputDir{"WEFT_OUTPUT_DIR",
                                  "The folder for the files of the bundled profilers, which make it if need "
                                  "be. Unset, the working directory."};

// The verbs plugin, which reads the environment itself and refuses a bad value.
inline constexpr FlagParam kIbDisable{"NCCL_IB_DISABLE", "1 keeps the verbs plugin from being used."};
inline constexpr Param kIbHca{
    "NCCL_IB_HCA",
    "RDMA device name prefixes, each with an optional `:port`, separated by commas. A "
    "leading `^` excludes, and `=` matches whole names."};
inline constexpr Param kIbGidIndex{"NCCL_IB_GID_INDEX",
                                   "The entry of the port's GID table to use. Unset or -1, the best."};
inline constexpr Param kIbTrafficClass{
    "NCCL_IB_TC", "The traffic class, 0 to 255. Unset or -1, `config.trafficClass` on RoCE, or else 0."};
inline constexpr Param kIbServiceLevel{
    "NCCL_IB_SL", "The service level, 0 to 15. Unset or -1, `config.trafficClass` on InfiniBand, or else 0."};
inline constexpr Param kIbTimeout{
    "NCCL_IB_TIMEOUT",
    "A packet is sent again after 4.096 us times 2 to this power, up to 31. Unset, 20. 0 is never."};
inline constexpr Param kIbRetries{
    "NCCL_IB_RETRY_CNT", "How often a packet is sent again before its connection fails, 0 to 7. Unset, 7."};
inline constexpr Param kIbQueuePairs{
    "NCCL_IB_QPS_PER_CONNECTION",
    "Queue pairs over which a sender spreads its messages, 1 to 128. Unset, 1."};

// Moving data.
enum class DeviceKind { automatic, host, hip, cuda };
inline constexpr std::array kDeviceWords{"auto", "host", "hip", "cuda"};
inline constexpr ChoiceParam<DeviceKind> kDevice{
    "WEFT_DEVICE", DeviceKind::automatic, kDeviceWords,
    "What a communicator runs on, read at each init. `auto` means a GPU if the program has loaded that "
    "runtime and has a device. Ranks must agree."};
inline constexpr Param kNetGdrLevel{"NCCL_NET_GDR_LEVEL",
                                    "`LOC` or 0 keeps device memory from net plugins, so that data is staged "
                                    "through the host. Other values have no effect."};
inline constexpr FlagParam kShmDisable{"NCCL_SHM_DISABLE", "1 uses the net plugin within a machine too."};
inline constexpr FlagParam kP2pDisable{
    "NCCL_P2P_DISABLE",
    "1 keeps peers from reading this rank's buffers in place, and from its GPU's memory."};
inline constexpr IntegerParam kBufferSize{
    "NCCL_BUFFSIZE",
    512 << 10,
    {4 << 10, 256 << 20},
    "Bytes that a link always has room for each way, on a GPU for each "
    "channel. A message is a quarter of it. Unset, it halves at more "
    "than 16, 32 and 64 ranks on a machine. On hosts across a network it is up to 4 times as much, the less "
    "the more ranks there are or share memory. Ranks must agree."};
inline constexpr IntegerParam kSpinMicroseconds{
    "WEFT_SPIN_US",
    50,
    {0, 1'000'000'000},
    "Microseconds that a wait spins before it yields. Unset, 0 where ranks outnumber their cores."};
inline constexpr FlagParam kDeterministic{
    "WEFT_DETERMINISTIC", "1 gives the same bits for any size and transport. Ranks must agree."};
inline constexpr Param kAlgorithm{
    "NCCL_ALGO",
    "The schedules to choose from, by Weft's or NCCL's names, such as `Ring,Tree;AllGather:^PAT`. It governs "
    "AllReduce, Reduce, Broadcast, AllGather and ReduceScatter."};
inline constexpr Param kProtocol{"NCCL_PROTO",
                                 "The protocols to choose from, in the same form: `LL`, `LL128`, `Simple`."};

// The overrides of ncclConfig_t, whose fields have the same defaults and ranges.
inline constexpr FlagParam kBlocking{"NCCL_COMM_BLOCKING", true, "Overrides `config.blocking`."};
inline constexpr IntegerParam kCgaClusterSize{
    "NCCL_CGA_CLUSTER_SIZE", 4, {0, INT_MAX}, "Overrides `config.cgaClusterSize`."};
inline constexpr IntegerParam kMinCtas{"NCCL_MIN_CTAS", 1, {1, INT_MAX}, "Overrides `config.minCTAs`."};
inline constexpr IntegerParam kMaxCtas{"NCCL_MAX_CTAS", 64, {1, INT_MAX}, "Overrides `config.maxCTAs`."};
inline constexpr FlagParam kSplitShare{"NCCL_COMM_SPLIT_SHARE_RESOURCES", "Overrides `config.splitShare`."};
inline constexpr FlagParam kCollnetEnable{"NCCL_COLLNET_ENABLE", "Overrides `config.collnetEnable`."};
inline constexpr auto kCtaPolicyWords = std::to_array<Param::Bits>(
    {{"DEFAULT", 0}, {"EFFICIENCY", 1}, {"ZERO", 2}, {"0", 0}, {"1", 1}, {"2", 2}});
inline constexpr MaskParam kCtaPolicy{"NCCL_CTA_POLICY", NCCL_CTA_POLICY_DEFAULT, kCtaPolicyWords,
                                      "Overrides `config.CTAPolicy`. Vertical bars join the words."};
inline constexpr FlagParam kShrinkShare{"NCCL_COMM_SHRINK_SHARE_RESOURCES",
                                        "Overrides `config.shrinkShare`."};
inline constexpr IntegerParam kNvlsCtas{
    "NCCL_NVLS_NCHANNELS", Param::kUnset, {1, INT_MAX}, "Overrides `config.nvlsCTAs`."};
inline constexpr IntegerParam kChannelsPerNetPeer{
    "NCCL_NCHANNELS_PER_NET_PEER", Param::kUnset, {1, 64}, "Overrides `config.nChannelsPerNetPeer`."};
inline constexpr FlagParam kNvlinkCentricSched{"NCCL_NVLINK_UTIL_CENTRIC_SCHED_ENABLE",
                                               "Overrides `config.nvlinkCentricSched`."};
inline constexpr FlagParam kGraphMixing{"NCCL_GRAPH_MIXING_SUPPORT", true,
                                        "Overrides `config.graphUsageMode`: 0 gives 0, and 1 gives 2."};
inline constexpr IntegerParam kRmaContexts{
    "NCCL_NUM_RMA_CTX", 1, {0, INT_MAX}, "Overrides `config.numRmaCtx`."};
inline constexpr IntegerParam kMaxP2pPeers{
    "NCCL_P2P_MAX_PEERS", Param::kUnset, {1, INT_MAX}, "Overrides `config.maxP2pPeers`."};
inline constexpr FlagParam kGraphStreamOrdering{"NCCL_GRAPH_STREAM_ORDERING", true,
                                                "Overrides `config.graphStreamOrdering`."};

}  // namespace weft::params
