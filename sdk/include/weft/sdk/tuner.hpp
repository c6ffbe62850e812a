// Turns one class into a tuner plugin of every ABI version. Each communicator gets an object of its own.
//
//   struct Mine {
//     explicit Mine(const TunerJob&);                      // Optional.
//     void edit(TunerConstants&);                          // Optional; from v5. Called once, at init.
//     void adjust(const TunerCall&, Costs&);
//     size_t chunk_bytes(const TunerChoice&);              // Optional; from v6.
//   };
//   WEFT_EXPORT_TUNER(Mine, "mine");
//
// All ranks must answer alike. An exception fails the init or the call, with its text as the reason.
#pragma once

#include <weft/abi/tuner.h>

#include <algorithm>
#include <array>
#include <memory>
#include <weft/detail/tuner_constants.hpp>
#include <weft/sdk/common.hpp>

namespace weft::sdk {

enum class Func { broadcast, reduce, all_gather, reduce_scatter, all_reduce };
enum class Algo { tree, ring, collnet_direct, collnet_chain, nvls, nvls_tree, pat };
enum class Proto { ll, ll128, simple };

using TunerConstants = ncclTunerConstants_v7_t;

struct TunerJob {
  size_t ranks;
  size_t machines;
  uint64_t communicator_id;  // 0 before v5.
};

struct TunerCall {
  Func func;
  size_t bytes;  // Of the whole buffer, where there is a block for each rank.
  int pipelined_calls;
  bool registered;
};

// What the host has settled on.
struct TunerChoice {
  Func func;
  size_t bytes;
  Algo algo;
  Proto proto;
  int channels;
  size_t chunk_bytes;
};

// The host's estimates for one call; the lowest wins. Changes to a cell that cannot run are dropped.
class Costs {
 public:
  Costs(float* cells, int algos, int protos, int& channels)
      : cells_(cells), algos_(algos), protos_(protos), channels_(channels) {}

  // Negative if it cannot run. A v2 host gives no estimates, so there the others are all 1.
  float microseconds(Algo algo, Proto proto) const {
    const bool exists = static_cast<int>(algo) < algos_ && static_cast<int>(proto) < protos_;
    return exists ? cells_[index(algo, proto)] : kCannotRun;
  }
  bool can_run(Algo algo, Proto proto) const { return microseconds(algo, proto) >= 0; }

  // These three return whether it could run.
  bool set(Algo algo, Proto proto, float estimate) {
    if (!can_run(algo, proto)) return false;
    cells_[index(algo, proto)] = estimate;
    return true;
  }
  bool prefer(Algo algo, Proto proto) { return set(algo, proto, 0); }
  bool rule_out(Algo algo, Proto proto) { return set(algo, proto, kCannotRun); }

  // 0 leaves it to the host.
  void use_channels(int count) { channels_ = count; }

 private:
  static constexpr float kCannotRun = NCCL_ALGO_PROTO_IGNORE;

  int index(Algo algo, Proto proto) const {
    return static_cast<int>(algo) * protos_ + static_cast<int>(proto);
  }

  float* cells_;
  int algos_;
  int protos_;
  int& channels_;
};

namespace detail {

// The C functions of all versions. An older one is written in terms of the next.
template <typename Tuner>
struct WEFT_SDK_LOCAL TunerFunctions {
  template <typename Constants>
  static ncclResult_t init(void** context, uint64_t id, size_t ranks, size_t machines,
                           ncclDebugLogger_t logger, ncclNvlDomainInfo_v5_t* /*domains*/,
                           [[maybe_unused]] Constants* constants) noexcept {
    set_logger(logger);
    return guard([&] {
      std::unique_ptr<Tuner> tuner = make({ranks, machines, id});
      if constexpr (requires { &Tuner::edit; }) {
        if (constants != nullptr) {
          TunerConstants newest{};
          weft::detail::copy_tuner_constants(*constants, newest);
          tuner->edit(newest);
          weft::detail::copy_tuner_constants(newest, *constants);
        }
      }
      *context = tuner.release();
    });
  }

  static ncclResult_t init_v2(size_t ranks, size_t machines, ncclDebugLogger_t logger,
                              void** context) noexcept {
    return init<TunerConstants>(context, 0, ranks, machines, logger, nullptr, nullptr);
  }

  static std::unique_ptr<Tuner> make([[maybe_unused]] const TunerJob& job) {
    // An aggregate would take the job as its first member.
    if constexpr (std::is_constructible_v<Tuner, const TunerJob&> && !std::is_aggregate_v<Tuner>) {
      return std::make_unique<Tuner>(job);
    } else {
      return std::make_unique<Tuner>();
    }
  }

  static ncclResult_t adjust(void* context, ncclFunc_t func, size_t bytes, int pipelined, float** table,
                             int algos, int protos, int registered, int* channels) noexcept {
    return guard([&] {
      Costs costs(reinterpret_cast<float*>(table), algos, protos, *channels);
      static_cast<Tuner*>(context)->adjust(
          TunerCall{static_cast<Func>(func), bytes, pipelined, registered != 0}, costs);
    });
  }

  static ncclResult_t adjust_v3(void* context, ncclFunc_t func, size_t bytes, int pipelined, float** table,
                                int algos, int protos, int* channels) noexcept {
    return adjust(context, func, bytes, pipelined, table, algos, protos, 0, channels);
  }

  // Makes up a table from the flags. PAT came after v2, whose hosts may have no row for it.
  static ncclResult_t adjust_v2(void* context, ncclFunc_t func, size_t bytes, int has_collnet, int has_nvls,
                                int pipelined, int* algo, int* proto, int* channels) noexcept {
    constexpr int kAlgos = NCCL_ALGO_PAT;
    constexpr int kProtos = NCCL_NUM_PROTOCOLS;
    std::array<float, kAlgos * kProtos> offered{};
    for (int cell = 0; cell < kAlgos * kProtos; ++cell) {
      const int row = cell / kProtos;
      const bool can_run = row <= NCCL_ALGO_RING || (row >= NCCL_ALGO_NVLS ? has_nvls : has_collnet) != 0;
      offered[cell] = can_run ? 1 : NCCL_ALGO_PROTO_IGNORE;
    }
    auto cells = offered;
    const ncclResult_t result = adjust_v3(context, func, bytes, pipelined,
                                          reinterpret_cast<float**>(cells.data()), kAlgos, kProtos, channels);
    const auto best = std::min_element(cells.begin(), cells.end(),
                                       [](float a, float b) { return a >= 0 && (b < 0 || a < b); });
    if (cells != offered && *best >= 0) {
      *algo = static_cast<int>(best - cells.begin()) / kProtos;
      *proto = static_cast<int>(best - cells.begin()) % kProtos;
    }
    return result;
  }

  static constexpr decltype(ncclTuner_v6_t::getChunkSize) chunk_size_or_null() {
    if constexpr (requires { &Tuner::chunk_bytes; }) {
      return
          [](void* context, ncclFunc_t func, size_t bytes, int algo, int proto, int channels, size_t* chunk) {
            return guard([&] {
              *chunk = static_cast<Tuner*>(context)->chunk_bytes(
                  TunerChoice{static_cast<Func>(func), bytes, static_cast<Algo>(algo),
                              static_cast<Proto>(proto), channels, *chunk});
            });
          };
    } else {
      return nullptr;
    }
  }

  static ncclResult_t finalize(void* context) noexcept {
    return guard([&] { delete static_cast<Tuner*>(context); });
  }
};

}  // namespace detail
}  // namespace weft::sdk

// Write it once in a library, outside any namespace.
#define WEFT_EXPORT_TUNER(Class, name)                                                                 \
  using WeftTuner = ::weft::sdk::detail::TunerFunctions<Class>;                                        \
  extern "C" WEFT_SDK_EXPORT const ncclTuner_v2_t ncclTunerPlugin_v2{                                  \
      name, WeftTuner::init_v2, WeftTuner::adjust_v2, WeftTuner::finalize};                            \
  extern "C" WEFT_SDK_EXPORT const ncclTuner_v3_t ncclTunerPlugin_v3{                                  \
      name, WeftTuner::init_v2, WeftTuner::adjust_v3, WeftTuner::finalize};                            \
  extern "C" WEFT_SDK_EXPORT const ncclTuner_v4_t ncclTunerPlugin_v4{                                  \
      name, WeftTuner::init_v2, WeftTuner::adjust, WeftTuner::finalize};                               \
  extern "C" WEFT_SDK_EXPORT const ncclTuner_v5_t ncclTunerPlugin_v5{                                  \
      name, WeftTuner::init, WeftTuner::adjust, WeftTuner::finalize};                                  \
  extern "C" WEFT_SDK_EXPORT const ncclTuner_v6_t ncclTunerPlugin_v6{                                  \
      name, WeftTuner::init, WeftTuner::adjust, WeftTuner::finalize, WeftTuner::chunk_size_or_null()}; \
  extern "C" WEFT_SDK_EXPORT const ncclTuner_v7_t ncclTunerPlugin_v7 {                                 \
    name, WeftTuner::init, WeftTuner::adjust, WeftTuner::finalize, WeftTuner::chunk_size_or_null()     \
  }
