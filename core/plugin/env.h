// Where parameters come from. The bundled file plugin adds the settings files to the environment, and the
// plugin that NCCL_ENV_PLUGIN names is asked in place of both. They are loaded once, by the first call below,
// and finalized at exit. A forked child goes on with its parent's.
#pragma once

#include <vector>

#include "plugin/discovery.h"

namespace weft::plugin {

// Throws, at every call, if an env plugin could not be used.
void open_env();

// Before each new id or communicator: has texts and the log's settings read again. An env plugin's failure
// is left for open_env, so that the other ranks can be told.
void refresh_settings();

// The file plugin, and then what NCCL_ENV_PLUGIN asks for. Call it before any other survey, since settings
// choose the other plugins.
std::vector<Finding> survey_envs();

}  // namespace weft::plugin
