// The `trace` profiler: every call as a slice in a file that Perfetto opens.
#include <weft/detail/per_process.hpp>

#include "common/call_profiler.h"
#include "trace/trace_file.h"

namespace weft::profilers::trace {
namespace {

class Tracer {
 public:
  explicit Tracer(const Communicator& communicator) : track_{communicator} {}

  void end(const Call& call, uint64_t /*note*/) { file_.add(track_, call); }

 private:
  Track track_;
  TraceFile& file_ = per_process<TraceFile>();
  Writer::Use use_{file_.writer()};
};

[[gnu::destructor]] void write_at_exit() {
  sdk::guard([] { per_process<TraceFile>().writer().before_exit(); });
}

}  // namespace
}  // namespace weft::profilers::trace

WEFT_EXPORT_PROFILER(weft::profilers::CallProfiler<weft::profilers::trace::Tracer>, "trace");
