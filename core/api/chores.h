// Runs a group's window registrations, suspends and resumes.
#pragma once

#include "api/group.h"

namespace weft::api {

void add_chore(std::vector<ChoreCall>& calls, ChoreCall call);

// Each communicator's run in order: together with the others' on this thread, or on its own stream if it is
// non-blocking. An error is thrown once all on this thread have ended.
ncclResult_t run_chores(std::vector<ChoreCall>& calls);

}  // namespace weft::api
