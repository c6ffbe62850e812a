#include "api/chores.h"

#include <algorithm>
#include <list>

#include "api/first_error.h"

namespace weft::api {
namespace {

// One communicator's.
struct ChoreList {
  bool advance() {
    while (!chores.empty() && chores.front().advance()) chores.pop_front();
    return chores.empty();
  }

  Comms::Ref comm;
  std::list<comm::Chore> chores;
  std::optional<comm::Communicator::InBackground> counted;
};

void run_lists(std::list<ChoreList>& lists) {
  FirstError error;
  const auto has_ended = [&](ChoreList& list) {
    bool ended = true;
    error.attempt([&] { ended = list.advance(); });
    return ended;
  };
  for (Waiter waiter({}); lists.remove_if(has_ended), !lists.empty();) waiter.pause(Waiter::Wake::polled);
  error.throw_if_any();
}

}  // namespace

void add_chore(std::vector<ChoreCall>& calls, ChoreCall call) {
  const auto pauses = [&](const ChoreCall& other) {
    return &*other.comm == &*call.comm && other.chore.is_pause();
  };
  if (std::any_of(calls.begin(), calls.end(), pauses))
    fail(ncclInvalidUsage, "comm is already being suspended or resumed in this group");
  calls.push_back(std::move(call));
}

ncclResult_t run_chores(std::vector<ChoreCall>& calls) {
  std::list<ChoreList> lists;
  for (ChoreCall& call : calls) {
    auto list = std::find_if(lists.begin(), lists.end(),
                             [&](const ChoreList& one) { return &*one.comm == &*call.comm; });
    if (list == lists.end()) (list = lists.emplace(list))->comm = std::move(call.comm);
    list->chores.push_back(std::move(call.chore));
  }
  ncclResult_t result = ncclSuccess;
  for (auto next = lists.begin(); next != lists.end();) {
    const auto list = next++;
    for (comm::Chore& chore : list->chores) chore.commit();
    host::Stream* stream = list->comm->own_stream();
    if (stream == nullptr) continue;
    const auto handed_over = std::make_shared<std::list<ChoreList>>();
    handed_over->splice(handed_over->end(), lists, list);
    list->counted.emplace(*list->comm, true);
    stream->enqueue([handed_over] { run_lists(*handed_over); });
    result = ncclInProgress;
  }
  run_lists(lists);
  return result;
}

}  // namespace weft::api
