#include "plugin/event.h"

namespace weft::plugin {

extern const EventDescriptor kBlankEvent{};

Profilers open_profilers(std::vector<Finding> found, const ProfilerJob& job) {
  Profilers profilers;
  for (Finding& finding : found) {
    try {
      profilers.push_back(open_profiler(*finding.table, job));
    } catch (...) {
      finding.problem = current_error().what();
      pass_over(kProfilerKind, finding);
    }
  }
  return profilers;
}

}  // namespace weft::plugin
