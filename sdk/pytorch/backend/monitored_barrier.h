#pragma once

#include "group.h"

namespace weft::pytorch {

// Rank 0 hears from every rank within the timeout and answers them all, or else names those that it has not
// heard from and stops the group. Programs look for the words that Gloo's errors have, so these have them
// too.
void monitored_barrier(Group& group, Timeout timeout, bool names_all);

}  // namespace weft::pytorch
