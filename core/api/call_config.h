#pragma once

#include "api/group.h"

namespace weft::api {

// Checks the configuration, and gives it to the request's call.
void configure(Request& request, const ncclCollConfig_t* config);

}  // namespace weft::api
