// A tuner that sends small all-reduces up and down a tree, and spreads large calls over several connections.
#include <string>
#include <weft/sdk/tuner.hpp>

namespace {

using namespace weft::sdk;

constexpr size_t kSmallBytes = 4 << 10;
constexpr size_t kLargeBytes = 1 << 20;

// Each communicator gets one. Every rank is asked by itself, so use only what all ranks know.
class Tuner {
 public:
  explicit Tuner(const TunerJob& job) : spans_machines_(job.machines > 1) {
    info(NCCL_TUNING, "@NAME@ tunes " + std::to_string(job.ranks) + " ranks");
  }

  // Before each collective. Whatever is left alone stays the host's choice.
  void adjust(const TunerCall& call, Costs& costs) const {
    if (call.func == Func::all_reduce && call.bytes <= kSmallBytes) costs.prefer(Algo::tree, Proto::ll);
    if (spans_machines_ && call.bytes >= kLargeBytes) costs.use_channels(4);
  }

  // Optional, after the choice. Shorter messages let the levels of a tree overlap sooner.
  size_t chunk_bytes(const TunerChoice& choice) const {
    const bool shorten = choice.algo == Algo::tree && choice.bytes >= kLargeBytes;
    return shorten ? choice.chunk_bytes / 2 : choice.chunk_bytes;
  }

 private:
  bool spans_machines_;
};

}  // namespace

WEFT_EXPORT_TUNER(Tuner, "@NAME@");
