// Finds plugins of any kind: which libraries to try, and which table in each.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "plugin/library.h"

namespace weft::plugin {

struct Kind {
  const char* word;    // As in libnccl-WORD.so.
  const char* symbol;  // The version follows.
  int oldest, newest;
};
inline constexpr Kind kNetKind{"net", "ncclNetPlugin_v", 6, 12};
inline constexpr Kind kTunerKind{"tuner", "ncclTunerPlugin_v", 2, 7};
inline constexpr Kind kProfilerKind{"profiler", "ncclProfiler_v", 1, 7};
inline constexpr Kind kEnvKind{"env", "ncclEnvPlugin_v", 1, 2};

// What a library exports for one version of one kind.
struct Table {
  Library library;
  int version;
  const void* address;
};

// The files on the loader's path, then in WEFT_PLUGIN_PATH, then among the bundled plugins.
std::vector<std::string> everywhere(const std::vector<std::string>& files);

// The name with which every table begins.
std::string table_name(const void* address);
inline std::string table_name(const Table& table) { return table_name(table.address); }

// Oldest first, those that Weft does not accept too.
std::vector<Table> exported_tables(const Kind& kind, const Library& library);

enum class Origin {
  named,     // By the user, who must be told if it cannot be used.
  implicit,  // Looked for when none is named, and usually absent.
  bundled,
};

// A plugin to try, and the paths at which it may be.
struct Candidate {
  Origin origin;
  std::string name;
  std::vector<std::string> paths;
};

// What a comma list such as NCCL_NET_PLUGIN asks for: by NCCL's and RCCL's names, on the loader's path, then
// in WEFT_PLUGIN_PATH and among the bundled plugins. "none" asks for nothing.
std::vector<Candidate> external_candidates(const Kind& kind, const std::optional<std::string>& setting);

// libnccl-KIND-NAME.so in the bundled folder.
Candidate bundled_candidate(const Kind& kind, std::string_view name);

// What came of a candidate. Whoever starts the table adds to it; `weft info` prints it.
struct Finding {
  Origin origin;
  std::string library;         // The path it was loaded from, or the name that was looked for.
  std::vector<int> versions;   // All that it exports.
  std::optional<Table> table;  // The newest that Weft accepts; else there is a problem.
  std::string problem;         // Why it is not taken, with the paths tried. Empty if it is.
  bool absent = false;         // The problem is only that there is no such plugin.
  std::string name;            // The table's own.
  std::vector<std::string> details;
};

// Loads the library, and calls nothing in it.
Finding examine(const Kind& kind, const Candidate& candidate);

// Examines all that the setting asks for. If it is unset and there is no implicit library, the net plugin's
// library is the next candidate, as in NCCL.
std::vector<Finding> discover(const Kind& kind, const std::optional<std::string>& setting,
                              const Library* net = nullptr);

// "it exports v5, v6; Weft accepts v2 to v7"
std::string describe_versions(const Kind& kind, const Library& library);

// For a finding with a problem. Throws if the user named it in `variable`; otherwise passes over it.
void refuse(const Kind& kind, const Finding& finding, std::string_view variable);

// Logs that Weft goes on without it: once as a warning, unless it is just absent and was never named.
void pass_over(const Kind& kind, const Finding& finding);

}  // namespace weft::plugin
