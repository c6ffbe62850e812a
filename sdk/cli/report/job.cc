#include "report/job.h"

#include <fmt/core.h>

#include <boost/pending/disjoint_sets.hpp>
#include <set>
#include <tuple>
#include <utility>

#include "report/words.h"

namespace weft::cli::report {
namespace {

// The name tells communicators apart under an NCCL that gives no ids for them.
using CommunicatorKey = std::pair<std::string_view, std::string_view>;

CommunicatorKey key_of(const Handle& handle) { return {handle.instance, handle.name}; }

// Of two files with the same rank, one is a copy or from an earlier run.
std::vector<Trace> without_repeats(std::vector<Trace> traces, Notes& notes) {
  std::sort(traces.begin(), traces.end(), [](const Trace& a, const Trace& b) {
    return std::tuple(b.start(), b.events, std::cref(a.path)) <
           std::tuple(a.start(), a.events, std::cref(b.path));
  });
  std::vector<Trace> kept;
  kept.reserve(traces.size());
  std::map<std::pair<CommunicatorKey, int>, const Trace*> holders;
  for (Trace& trace : traces) {
    const Trace* rival = nullptr;
    for (const Handle& handle : trace.handles) {
      if (const auto held = holders.find({key_of(handle), handle.rank}); held != holders.end())
        rival = held->second;
    }
    if (rival != nullptr) {
      notes.push_back(fmt::format("{} holds the same rank as {}; it is left out", trace.path.string(),
                                  rival->path.string()));
    } else if (trace.handles.empty()) {
      notes.push_back(fmt::format("{} ends before its first call, as after an early crash; it is left out",
                                  trace.path.string()));
    } else {
      for (const Handle& handle : kept.emplace_back(std::move(trace)).handles)
        holders[{key_of(handle), handle.rank}] = &kept.back();
    }
  }
  return kept;
}

// A job is the processes that communicators join. The traces come latest first.
std::vector<Trace> choose_job(std::vector<Trace> traces, Notes& notes) {
  boost::disjoint_sets_with_storage<> jobs(traces.size());
  struct Seen {
    size_t trace = 0;
    int size = 0, ranks = 0;
  };
  std::map<CommunicatorKey, Seen> communicators;
  for (size_t index = 0; index < traces.size(); ++index) {
    for (const Handle& handle : traces[index].handles) {
      Seen& seen = communicators.emplace(key_of(handle), Seen{index, handle.size}).first->second;
      ++seen.ranks;
      jobs.union_set(seen.trace, index);
    }
  }
  std::map<size_t, Seen> largest;
  for (const auto& [key, seen] : communicators) {
    Seen& so_far = largest[jobs.find_set(seen.trace)];
    if (std::tie(seen.size, seen.ranks) > std::tie(so_far.size, so_far.ranks)) so_far = seen;
  }
  // A stray file is not worth more than a whole job, nor a lone process more than several.
  const auto worth = [&](size_t job) {
    const Seen& seen = largest[job];
    return std::pair(seen.ranks > 1, seen.ranks > seen.size / 2);
  };
  size_t chosen = jobs.find_set(size_t{0});
  for (size_t index = 0; index < traces.size(); ++index) {
    if (worth(jobs.find_set(index)) > worth(chosen)) chosen = jobs.find_set(index);
  }
  std::vector<Trace> kept;
  for (size_t index = 0; index < traces.size(); ++index) {
    if (jobs.find_set(index) == chosen) {
      kept.push_back(std::move(traces[index]));
    } else {
      notes.push_back(state_other_job(traces[index].path));
    }
  }
  return kept;
}

// Which of its process's members holds each handle. They are matched across communicators by GPU, or else by
// their order in the ancestor that init made.
std::vector<std::pair<int, size_t>> seats_of(const std::vector<Handle>& handles) {
  std::map<std::string_view, std::vector<const Handle*>> by_instance;
  for (const Handle& handle : handles) by_instance[handle.instance].push_back(&handle);
  std::vector<std::pair<int, size_t>> seats(handles.size());
  if (by_instance.size() == handles.size()) return seats;
  std::map<std::string_view, std::string_view> ancestors;
  for (size_t index = 0; index < handles.size(); ++index) {
    const Handle& handle = handles[index];
    const auto parent = ancestors.find(handle.parent);
    const std::string_view ancestor = parent == ancestors.end() ? handle.instance : parent->second;
    ancestors.emplace(handle.instance, ancestor);
    const auto& kin = by_instance[ancestor];
    seats[index] = {handle.device, std::count_if(kin.begin(), kin.end(), [&](const Handle* other) {
                      return other->device == handle.device &&
                             other->rank_in_ancestor < handle.rank_in_ancestor;
                    })};
  }
  return seats;
}

// Numbers the communicators, the largest and then the oldest first.
std::map<CommunicatorKey, uint32_t> list_communicators(Job& job) {
  std::map<CommunicatorKey, std::pair<int, size_t>> found;  // Size, and place in a file.
  for (const Trace& trace : job.traces) {
    for (size_t place = 0; place < trace.handles.size(); ++place) {
      const Handle& handle = trace.handles[place];
      int& size = found.emplace(key_of(handle), std::pair(0, place)).first->second.first;
      size = std::max({size, handle.size, handle.rank + 1});
    }
  }
  std::set<std::tuple<int, size_t, std::string_view, std::string_view>> order;
  for (const auto& [key, facts] : found) order.emplace(-facts.first, facts.second, key.second, key.first);
  std::map<CommunicatorKey, uint32_t> numbers;
  for (const auto& [minus_size, place, name, instance] : order) {
    numbers[{instance, name}] = job.communicators.size();
    job.communicators.push_back({std::string(name), -minus_size});
  }
  return numbers;
}

void list_members(Job& job, const std::map<CommunicatorKey, uint32_t>& numbers) {
  using Place = std::pair<uint32_t, int>;  // A communicator, and a rank in it.
  const auto place_of = [&](const Handle& handle) { return Place(numbers.at(key_of(handle)), handle.rank); };
  std::map<Place, Trace*> by_first_place;
  for (Trace& trace : job.traces) {
    Place first = place_of(trace.handles.front());
    for (const Handle& handle : trace.handles) first = std::min(first, place_of(handle));
    by_first_place[first] = &trace;
  }
  std::vector<Trace> sorted;
  std::map<std::set<Place>, uint32_t> members;  // The places of each, and its trace.
  for (const auto& [first, trace] : by_first_place) {
    const auto seats = seats_of(trace->handles);
    std::map<std::pair<int, size_t>, std::set<Place>> places;
    for (size_t index = 0; index < seats.size(); ++index)
      places[seats[index]].insert(place_of(trace->handles[index]));
    for (auto& [seat, held] : places) members.emplace(std::move(held), sorted.size());
    sorted.push_back(std::move(*trace));
  }
  job.traces = std::move(sorted);
  for (const auto& [places, trace] : members) {
    for (const auto& [communicator, rank] : places)
      job.communicators[communicator].members[rank] = job.members.size();
    job.members.push_back({trace, places.begin()->first, places.begin()->second});
  }
}

void list_operations(Job& job, const std::map<CommunicatorKey, uint32_t>& numbers) {
  size_t calls = 0;
  for (const Trace& trace : job.traces) calls += trace.calls.size();
  job.calls.reserve(calls);
  std::map<std::string_view, Time> epochs;
  for (Trace& trace : job.traces) {
    // Each process read the wall clock at another moment, and one reading must do for a machine.
    if (!trace.boot.empty()) trace.epoch = epochs.emplace(trace.boot, trace.epoch).first->second;
    std::vector<uint32_t> communicators;
    communicators.reserve(trace.handles.size());
    for (const Handle& handle : trace.handles) communicators.push_back(numbers.at(key_of(handle)));
    for (Call call : std::exchange(trace.calls, {})) {
      call.communicator = communicators[call.communicator];
      call.member = job.communicators[call.communicator].members.at(call.rank);
      for (Time* time : {&call.issued, &call.began, &call.ended}) *time += trace.epoch;
      job.calls.push_back(call);
    }
  }
  const auto name = [](const Call& call) { return std::tie(call.communicator, call.strand, call.id); };
  std::sort(job.calls.begin(), job.calls.end(), [](const Call& a, const Call& b) {
    return std::tie(a.communicator, a.strand, a.id, a.member) <
           std::tie(b.communicator, b.strand, b.id, b.member);
  });
  for (auto first = job.calls.begin(); first != job.calls.end();) {
    const auto end =
        std::find_if(first, job.calls.end(), [&](const Call& call) { return name(call) != name(*first); });
    job.operations.emplace_back(first, end);
    first = end;
  }
}

void note_missing_ranks(const Communicator& communicator, Notes& notes) {
  std::vector<std::pair<int, int>> gaps;
  int next = 0;
  for (const auto& [rank, member] : communicator.members) {
    if (rank > next) gaps.emplace_back(next, rank - 1);
    next = rank + 1;
  }
  if (next < communicator.size) gaps.emplace_back(next, communicator.size - 1);
  if (gaps.empty()) return;
  notes.push_back(fmt::format("there is no trace of {} of {}; a rank without one cannot be blamed",
                              spell_rank_ranges(gaps), name_of(communicator)));
}

}  // namespace

Job merge_traces(std::vector<Trace> traces, Notes& notes) {
  Job job;
  traces = without_repeats(std::move(traces), notes);
  if (traces.empty()) return job;
  job.traces = choose_job(std::move(traces), notes);
  const auto numbers = list_communicators(job);
  list_members(job, numbers);
  list_operations(job, numbers);
  note_missing_ranks(job.communicators.front(), notes);
  return job;
}

}  // namespace weft::cli::report
