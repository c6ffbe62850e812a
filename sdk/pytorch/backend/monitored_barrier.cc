#include "monitored_barrier.h"

namespace weft::pytorch {
namespace {

constexpr int kMonitorTag = -1;

void report_to_monitor(Group& group) {
  const at::Tensor nothing = at::empty({0}, at::kByte);
  try {
    group.send(nothing, 0, kMonitorTag, group.timeout())->wait();
    group.receive(nothing, 0, kMonitorTag, group.timeout())->wait();
  } catch (const c10::DistBackendError& error) {
    C10_THROW_ERROR(
        DistBackendError,
        c10::str("Rank ", group.seat().rank, " successfully reached monitoredBarrier, but received ",
                 "errors while waiting for send/recv from rank 0: ", error.what_without_backtrace()));
  }
}

// Empty if all have come.
std::string call_the_roll(Group& group, Timeout timeout, bool names_all) {
  const auto began = std::chrono::steady_clock::now();
  JointWork::Parts reports;
  for (int rank = 1; rank < group.seat().size; ++rank)
    reports.push_back(group.receive(at::empty({0}, at::kByte), rank, kMonitorTag, kNoTimeout));
  if (timeout == Timeout::zero() && !reports.empty())
    return "Rank 0 timed out in monitoredBarrier after 0 ms";
  std::vector<int> missing;
  for (int rank = 1; rank < group.seat().size && (names_all || missing.empty()); ++rank) {
    const auto waited = std::chrono::duration_cast<Timeout>(std::chrono::steady_clock::now() - began);
    auto& report = static_cast<HostWork&>(*reports[rank - 1]);
    if (report.await(std::max(timeout - waited, Timeout(1)))) {
      report.wait(kNoTimeout);
    } else {
      missing.push_back(rank);
    }
  }
  if (missing.empty()) return {};
  return c10::str(names_all ? "Ranks " : "Rank ", c10::Join(", ", missing),
                  " failed to pass monitoredBarrier in ", timeout.count(), " ms");
}

}  // namespace

void monitored_barrier(Group& group, Timeout timeout, bool names_all) {
  if (group.seat().rank != 0) return report_to_monitor(group);
  if (const std::string failure = call_the_roll(group, timeout, names_all); !failure.empty()) {
    group.stop(failure);
    C10_THROW_ERROR(DistBackendError, failure);
  }
  for (int rank = 1; rank < group.seat().size; ++rank)
    group.send(at::empty({0}, at::kByte), rank, kMonitorTag, group.timeout())->wait();
}

}  // namespace weft::pytorch
