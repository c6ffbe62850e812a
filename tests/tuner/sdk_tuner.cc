// Uses every part of the tuner wrapper.
#include <weft/sdk/tuner.hpp>

namespace {

using namespace weft::sdk;

class Everything {
 public:
  explicit Everything(const TunerJob& job) : job_(job) {
    if (job.ranks == 13) throw Error(ncclInvalidUsage, "thirteen ranks");
  }

  void edit(TunerConstants& constants) const { constants.perChMaxTreeBws[3][2] += job_.communicator_id; }

  void adjust(const TunerCall& call, Costs& costs) const {
    if (call.bytes == 13) throw std::runtime_error("thirteen bytes");
    if (call.func != Func::all_reduce) return;
    if (!costs.prefer(Algo::pat, Proto::ll128)) costs.prefer(Algo::tree, Proto::ll);
    costs.use_channels(static_cast<int>(job_.ranks + job_.machines) + (call.registered ? 1 : 0));
  }

  size_t chunk_bytes(const TunerChoice& choice) const { return choice.chunk_bytes / choice.channels; }

 private:
  TunerJob job_;
};

}  // namespace

WEFT_EXPORT_TUNER(Everything, "everything");
