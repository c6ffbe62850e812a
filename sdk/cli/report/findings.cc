#include "report/findings.h"

#include <algorithm>
#include <limits>
#include <set>
#include <utility>

#include "output.h"
#include "replay/divergence.h"
#include "report/words.h"

namespace weft::cli::report {
namespace {

std::vector<Trace> read_traces(const std::filesystem::path& folder, Notes& notes) {
  std::error_code error;
  std::set<std::filesystem::path> files;
  for (const auto& entry : std::filesystem::directory_iterator(folder, error)) {
    if (entry.path().extension() == ".json" && entry.path().filename() != kMergedFile)
      files.insert(entry.path());
  }
  if (error)
    fail(ncclInvalidArgument, "cannot read the folder '{}': {}", printable(folder.string()), error.message());
  std::vector<Trace> traces;
  for (const std::filesystem::path& file : files) {
    if (std::optional<Trace> trace = read_trace(file, notes)) traces.push_back(std::move(*trace));
  }
  return traces;
}

// The little that is needed of the recordings once they have been compared.
struct Recordings {
  std::vector<std::filesystem::path> files;
  std::set<std::string> instances;
  Time start = std::numeric_limits<Time>::max();
  bool are_whole = true;
  std::vector<Statement> divergences;
};

Recordings compare_recordings(const std::filesystem::path& folder, Notes& notes) {
  const recorded::Job job = recorded::read_job({&folder, 1});
  notes.insert(notes.end(), job.warnings.begin(), job.warnings.end());
  Recordings recordings;
  for (const auto& process : job.processes) {
    recordings.files.push_back(process->path);
    recordings.are_whole &= process->is_whole;
    recordings.start = std::min(recordings.start, process->calls.front().issued);
    for (const recorded::Seat& seat : process->seats)
      recordings.instances.insert(fmt::format("{:#018x}", seat.instance));
  }
  for (const recorded::Communicator& communicator : job.communicators)
    recordings.are_whole &= std::ranges::count(communicator.seats, nullptr) == 0;
  for (const recorded::Divergence& divergence : recorded::find_divergences(job))
    recordings.divergences.push_back({capitalized(divergence.headline), divergence.details});
  return recordings;
}

// An earlier job may have run with other profilers, and left files of a kind that this one did not write.
void keep_the_later_job(Recordings& recordings, Job& job, Notes& notes) {
  if (recordings.files.empty() || job.traces.empty()) return;
  for (const Trace& trace : job.traces) {
    for (const Handle& handle : trace.handles) {
      if (recordings.instances.contains(handle.instance)) return;
    }
  }
  if (recordings.start < job.traces.front().start()) {
    for (const std::filesystem::path& file : std::exchange(recordings, {}).files)
      notes.push_back(state_other_job(file));
  } else {
    for (const Trace& trace : std::exchange(job, {}).traces) notes.push_back(state_other_job(trace.path));
  }
}

void study_traces(Findings& findings) {
  Job& job = findings.job;
  if (job.traces.empty()) return;
  size_t failed = 0;
  for (const Trace& trace : job.traces) failed += trace.failed_calls;
  if (failed > 0) findings.notes.push_back("the figures leave out " + count_of(failed, "failed call"));
  findings.clocks = align_clocks(job);
  if (job.calls.empty()) {
    findings.notes.emplace_back("the traces hold no collective, Send or Recv that has ended well");
    return;
  }
  for (const Clock& clock : findings.clocks) {
    if (clock.is_known) continue;
    findings.notes.push_back(
        fmt::format("no operation ties the clock of {} to that of {}; their wall clocks are trusted",
                    clock.name, findings.clocks.front().name));
  }
  findings.lateness = find_lateness(job);
  findings.costs = find_costs(job);
}

}  // namespace

Findings investigate(const std::filesystem::path& folder) {
  Findings findings{.folder = folder.string()};
  std::vector<Trace> traces = read_traces(folder, findings.notes);
  Recordings recordings = compare_recordings(folder, findings.notes);
  findings.job = merge_traces(std::move(traces), findings.notes);
  keep_the_later_job(recordings, findings.job, findings.notes);
  findings.recordings = recordings.files.size();
  findings.are_recordings_whole = recordings.are_whole;
  findings.divergences = std::move(recordings.divergences);
  study_traces(findings);
  return findings;
}

}  // namespace weft::cli::report
