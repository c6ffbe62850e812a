#include "plugin/tuner.h"

#include <algorithm>

#include "base/log.h"
#include "base/params.h"
#include "plugin/call.h"
#include "plugin/tuner_abi.h"

namespace weft::plugin {
namespace {

constexpr const char* kOnlyTheFirst = "only the first tuner of a list is used";

template <typename Array>
void fill_all(Array& array, double value) {
  for (auto& item : array) {
    if constexpr (std::rank_v<Array> != 1) {
      fill_all(item, value);
    } else {
      item = value;
    }
  }
}

// Weft's own tuner warns of the user's table, and that must show without NCCL_DEBUG.
ncclDebugLogger_t logger_for(const Table& table) {
  const bool is_bundled =
      std::filesystem::path(table.library.path()).parent_path() == Library::bundled_folder();
  return is_bundled ? log::notices_from_plugin : log::from_plugin;
}

template <typename Abi>
class TunerAdapter final : public Tuner {
 public:
  TunerAdapter(const Table& table, const TunerJob& job, TunerConstants& constants)
      : plugin_(*static_cast<const typename Abi::Functions*>(table.address)),
        name_(table_name(table)),
        setup_(std::make_shared<TunerSetup>(TunerSetup{job, constants, logger_for(table)})),
        finalizer_(table, setup_) {
    if (plugin_.init == nullptr || plugin_.getCollInfo == nullptr)
      fail(ncclInvalidUsage, "plugin {}: {} is null", name_,
           plugin_.init == nullptr ? "init" : "getCollInfo");
    const Turn turn = take_turn_to_start(&plugin_, name_);
    check_call(name_, "init", Abi::init(plugin_, &context_, *setup_));
    constants = setup_->constants;
    finalizer_.arm(Abi::finalize(plugin_), context_);
  }
  TunerAdapter(const TunerAdapter&) = delete;

  const std::string& name() const override { return name_; }

  int adjust(ncclFunc_t function, size_t bytes, CostTable& costs, bool in_windows) override {
    int channels = 0;
    check_call(name_, "getCollInfo",
               Abi::adjust(plugin_, context_, function, bytes, costs, in_windows, &channels));
    return channels;
  }

  size_t resize(ncclFunc_t function, size_t bytes, int algorithm, int protocol, int channels,
                size_t chunk_bytes) override {
    if (const auto ask = Abi::resize(plugin_))
      check_call(name_, "getChunkSize",
                 ask(context_, function, bytes, algorithm, protocol, channels, &chunk_bytes));
    return chunk_bytes;
  }

 private:
  const typename Abi::Functions& plugin_;
  std::string name_;
  std::shared_ptr<TunerSetup> setup_;  // The plugin may keep addresses in it.
  void* context_ = nullptr;            // A plugin may leave it null.
  Finalizer finalizer_;
};

template <int kVersion = kTunerKind.newest>
std::unique_ptr<Tuner> start_tuner(const Table& table, const TunerJob& job, TunerConstants& constants) {
  if constexpr (kVersion > kTunerKind.oldest) {
    if (table.version < kVersion) return start_tuner<kVersion - 1>(table, job, constants);
  }
  return std::make_unique<TunerAdapter<TunerAbi<kVersion>>>(table, job, constants);
}

}  // namespace

TunerConstants::TunerConstants(double memory_latency, double net_latency, double bandwidth) {
  fill_all(nccl.hwLatencies, memory_latency);
  fill_all(nccl.hwLatencies[NCCL_HW_NET], net_latency);
  for (auto* bandwidths : {&nccl.llMaxBws, &nccl.perChMaxRingLL128Bws, &nccl.perChMaxTreeLL128Bws,
                           &nccl.perChMaxTreeBws, &nccl.perChMaxNVLSTreeBws}) {
    fill_all(*bandwidths, bandwidth);
  }
  fill_all(bandwidth_ratios, 1);
}

std::optional<Table> find_tuner(const Library* net) {
  std::optional<Table> first;
  for (Finding& finding : discover(kTunerKind, params::kTunerPlugin.text(), net)) {
    if (first) {
      finding.problem = kOnlyTheFirst;
      pass_over(kTunerKind, finding);
    } else if (!(first = finding.table)) {
      refuse(kTunerKind, finding, params::kTunerPlugin.name());
    }
  }
  return first;
}

std::unique_ptr<Tuner> open_tuner(const Table& table, const TunerJob& job, TunerConstants& constants) {
  const std::string source = fmt::format("{} (ABI v{})", table.library.path(), table.version);
  try {
    std::unique_ptr<Tuner> tuner = start_tuner(table, job, constants);
    log::info(NCCL_INIT | NCCL_TUNING, "using tuner plugin {} from {}", tuner->name(), source);
    return tuner;
  } catch (const Error& error) {
    fail(error.code(), "tuner plugin {} cannot be used: {} ({})", source, error.what(),
         describe_versions(kTunerKind, table.library));
  }
}

std::vector<Finding> survey_tuners(const Library* net) {
  std::vector<Finding> findings = discover(kTunerKind, params::kTunerPlugin.text(), net);
  bool settled = false;
  for (Finding& finding : findings) {
    const bool comes_late =
        std::exchange(settled, settled || finding.table || finding.origin == Origin::named);
    if (!finding.table) continue;
    finding.name = table_name(*finding.table);
    if (comes_late) {
      finding.problem = kOnlyTheFirst;
      continue;
    }
    try {
      TunerConstants constants(1, 1, 1);
      start_tuner(*finding.table, {}, constants);
    } catch (const Error& error) {
      finding.problem = error.what();
    }
  }
  return findings;
}

}  // namespace weft::plugin
