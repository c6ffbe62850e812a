// From files to a job: which belong together, and who is who.
#include "replay/recording.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>
#include <tuple>

#include "comm/report.h"
#include "record/format.h"
#include "replay/file.h"
#include "replay/rows.h"
#include "replay/words.h"

namespace weft::cli::recorded {
namespace {

namespace fs = std::filesystem;

using Processes = std::vector<std::unique_ptr<Process>>;

int64_t beginning(const Process& process) { return process.calls.front().issued; }

Processes read_files(std::span<const fs::path> folders_or_files, std::vector<std::string>& warnings) {
  std::set<fs::path> files;
  for (const fs::path& path : folders_or_files) {
    std::error_code error;
    if (!is_directory(path, error)) {
      files.insert(path);
      continue;
    }
    for (fs::directory_iterator entry(path, error), end; !error && entry != end; entry.increment(error)) {
      if (entry->path().extension() == recording::kExtension) files.insert(entry->path());
    }
    if (error) warnings.push_back(fmt::format("{}: cannot list it: {}", path.string(), error.message()));
  }
  Processes processes;
  for (const fs::path& file : files) {
    if (auto process = read_file(file, warnings)) processes.push_back(std::move(process));
  }
  return processes;
}

// NCCL's ids can repeat, and a file can be there twice. So a seat joins the first namesake in which it is
// free.
std::deque<Communicator> seat_all(const Processes& processes) {
  std::deque<Communicator> communicators;
  std::map<std::pair<uint64_t, int>, std::vector<Communicator*>> by_id;
  for (const auto& process : processes) {
    for (Seat& seat : process->seats) {
      std::vector<Communicator*>& namesakes = by_id[{seat.instance, seat.ranks}];
      auto free = std::find_if(namesakes.begin(), namesakes.end(),
                               [&](const Communicator* one) { return one->seats[seat.rank] == nullptr; });
      if (free == namesakes.end()) {
        communicators.push_back({&seat, std::vector<const Seat*>(seat.ranks), {}, communicators.size()});
        free = namesakes.insert(free, &communicators.back());
      }
      (*free)->seats[seat.rank] = &seat;
      seat.communicator = *free;
    }
  }
  return communicators;
}

// A job's processes are those that communicators connect.
std::set<const Process*> choose_job(const Processes& processes) {
  const std::deque<Communicator> communicators = seat_all(processes);
  std::vector<bool> visited(communicators.size());
  std::set<const Process*> seen;
  std::set<const Process*> chosen;
  std::tuple<bool, size_t, int64_t> best_merit;
  for (const auto& start : processes) {
    if (!seen.insert(start.get()).second) continue;
    std::vector<const Process*> job{start.get()};
    bool is_complete = true;
    for (size_t i = 0; i < job.size(); ++i) {
      for (const Seat& seat : job[i]->seats) {
        if (visited[seat.communicator->number]) continue;
        visited[seat.communicator->number] = true;
        for (const Seat* peer : seat.communicator->seats) {
          // A rank can die before it has its seat in a child.
          is_complete &= peer != nullptr || seat.parent != 0;
          if (peer != nullptr && seen.insert(peer->process).second) job.push_back(peer->process);
        }
      }
    }
    const std::tuple merit{is_complete, is_complete ? 0 : job.size(), beginning(*start)};
    if (chosen.empty() || merit > best_merit) {
      best_merit = merit;
      chosen = {job.begin(), job.end()};
    }
  }
  return chosen;
}

// A child's rank is who it was in the parent, and any other is the first of its process that the communicator
// does not have yet. A seat that was not recorded goes to a rank whose file is missing or cut short.
class Numbering {
 public:
  int ranks() const { return static_cast<int>(homes_.size()); }

  void number(Communicator& communicator) {
    const Seat& first = *communicator.first;
    present_.clear();
    for (const Seat* seat : communicator.seats) {
      if (seat != nullptr) present_.insert(seat->process);
    }
    tried_.clear();
    for (int rank = 0; rank < first.ranks; ++rank) {
      const int member = first.members.empty() ? rank : first.members[rank];
      const auto inherited = first.parent != 0 ? by_member_.find({first.parent, member}) : by_member_.end();
      const Seat* seat = communicator.seats[rank];
      int job_rank = inherited != by_member_.end() ? inherited->second : -1;
      while (job_rank < 0 || !communicator.ranks_by_job_rank.emplace(job_rank, rank).second)
        job_rank = next_rank_of(seat != nullptr ? seat->process : nullptr);
      communicator.job_ranks.push_back(job_rank);
      by_member_[{first.instance, member}] = job_rank;
    }
  }

 private:
  int next_rank_of(const Process* process) {
    std::vector<int>& own = ranks_of_[process];
    size_t& tried = tried_[process];
    while (process == nullptr && tried < own.size() && present_.contains(homes_[own[tried]])) ++tried;
    if (tried == own.size()) {
      own.push_back(ranks());
      if (process != nullptr && !process->is_whole) ranks_of_[nullptr].push_back(ranks());
      homes_.push_back(process);
    }
    return own[tried++];
  }

  std::vector<const Process*> homes_;  // Of each of the job's ranks.
  std::map<const Process*, std::vector<int>> ranks_of_;
  std::map<std::pair<uint64_t, int>, int> by_member_;
  std::set<const Process*> present_;  // These two are about the communicator at hand.
  std::map<const Process*, size_t> tried_;
};

// The largest communicator goes first, so the job's ranks are numbered as its are.
void number_ranks(Job& job) {
  std::vector<Communicator*> order;
  order.reserve(job.communicators.size());
  for (Communicator& communicator : job.communicators) order.push_back(&communicator);
  std::stable_sort(order.begin(), order.end(), [](auto* a, auto* b) { return a->ranks() > b->ranks(); });
  Numbering numbering;
  for (Communicator* communicator : order) numbering.number(*communicator);
  job.ranks = numbering.ranks();
}

void warn_of_absent_ranks(Job& job) {
  std::vector<bool> accounted_for(job.ranks);
  for (const auto& process : job.processes) {
    for (const Seat& seat : process->seats) accounted_for[seat.communicator->job_ranks[seat.rank]] = true;
  }
  for (const Communicator& communicator : job.communicators) {
    std::vector<int> absent;
    for (int rank = 0; rank < communicator.ranks(); ++rank) {
      if (!accounted_for[communicator.job_ranks[rank]]) absent.push_back(rank);
      accounted_for[communicator.job_ranks[rank]] = true;
    }
    if (absent.empty()) continue;
    job.warnings.push_back(fmt::format("{}: its {} has no recording of {}",
                                       communicator.first->process->path.string(), describe(communicator),
                                       comm::spell_ranks(absent)));
  }
}

}  // namespace

int Communicator::rank_of(int job_rank) const {
  const auto found = ranks_by_job_rank.find(job_rank);
  return found != ranks_by_job_rank.end() ? found->second : -1;
}

Job read_job(std::span<const fs::path> folders_or_files) {
  Job job;
  job.processes = read_files(folders_or_files, job.warnings);
  // Of two files that claim one seat, the newer gets it, or else the longer.
  std::stable_sort(job.processes.begin(), job.processes.end(), [](const auto& a, const auto& b) {
    return std::pair(beginning(*a), a->calls.size()) > std::pair(beginning(*b), b->calls.size());
  });
  const std::set<const Process*> chosen = choose_job(job.processes);
  std::erase_if(job.processes, [&](const auto& process) {
    if (chosen.contains(process.get())) return false;
    job.warnings.push_back(process->path.string() + ": it is from another job, or a copy; it is left out");
    return true;
  });
  job.communicators = seat_all(job.processes);
  number_ranks(job);
  warn_of_absent_ranks(job);
  arrange_rows(job);
  return job;
}

}  // namespace weft::cli::recorded
