#include "plugin/discovery.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <set>

#include <weft/detail/per_process.hpp>
#include "base/log.h"
#include "base/params.h"

namespace weft::plugin {
namespace {

namespace fs = std::filesystem;

constexpr int kHighestVersionLookedFor = 32;

void warn_once(const std::string& text) {
  struct Warnings {
    std::mutex mutex;
    std::set<std::string> given;
  };
  auto& warnings = per_process<Warnings>();
  const std::lock_guard lock(warnings.mutex);
  if (warnings.given.insert(text).second) log::warn("{}", text);
}

std::vector<fs::path> plugin_folders() {
  std::vector<fs::path> folders;
  for (const std::string& folder : split_list(params::kPluginPath.text().value_or(""), ":")) {
    if (folder.starts_with('/')) {
      folders.emplace_back(folder);
    } else {
      warn_once(
          fmt::format("{}: '{}' is ignored: expected an absolute path", params::kPluginPath.name(), folder));
    }
  }
  folders.push_back(Library::bundled_folder());
  return folders;
}

// NCCL's name for the library, then RCCL's.
std::vector<std::string> file_names(const Kind& kind, const std::string& suffix) {
  return {fmt::format("libnccl-{}{}.so", kind.word, suffix),
          fmt::format("librccl-{}{}.so", kind.word, suffix)};
}

std::vector<std::string> paths_for(const Kind& kind, const std::string& entry) {
  if (same_word(entry, Library::kInProgram)) return {Library::kInProgram};
  if (entry.find('/') != std::string::npos) return {entry};
  const bool is_file_name = entry.ends_with(".so") || entry.find(".so.") != std::string::npos;
  std::vector<std::string> paths = is_file_name ? everywhere({entry}) : std::vector{entry};
  if (is_file_name && entry.starts_with("lib")) return paths;
  for (std::string& path : everywhere(file_names(kind, "-" + entry))) paths.push_back(std::move(path));
  return paths;
}

std::string accepted_versions(const Kind& kind) {
  return fmt::format("Weft accepts v{} to v{}", kind.oldest, kind.newest);
}

Finding examine(const Kind& kind, Origin origin, const Library& library) {
  Finding finding{origin, library.path()};
  for (const Table& table : exported_tables(kind, library)) {
    finding.versions.push_back(table.version);
    if (table.version >= kind.oldest && table.version <= kind.newest) finding.table = table;
  }
  if (!finding.table) {
    const std::string found = finding.versions.empty() ? fmt::format("does not export {}N", kind.symbol)
                                                       : fmt::format("exports only {}{}", kind.symbol,
                                                                     fmt::join(finding.versions, ", v"));
    finding.problem = fmt::format("{} {}; {}", library.path(), found, accepted_versions(kind));
  }
  return finding;
}

}  // namespace

std::vector<std::string> everywhere(const std::vector<std::string>& files) {
  std::vector<std::string> paths = files;
  for (const fs::path& folder : plugin_folders()) {
    for (const std::string& file : files) paths.push_back(folder / file);
  }
  return paths;
}

std::string table_name(const void* address) {
  const char* name = *static_cast<const char* const*>(address);
  return name != nullptr ? name : "(unnamed)";
}

std::vector<Table> exported_tables(const Kind& kind, const Library& library) {
  std::vector<Table> tables;
  for (int version = 1; version <= kHighestVersionLookedFor; ++version) {
    if (const void* address = library.symbol(fmt::format("{}{}", kind.symbol, version)))
      tables.push_back({library, version, address});
  }
  return tables;
}

std::vector<Candidate> external_candidates(const Kind& kind, const std::optional<std::string>& setting) {
  if (!setting) {
    const std::vector<std::string> files = file_names(kind, "");
    return {{Origin::implicit, files.front(), everywhere(files)}};
  }
  std::vector<Candidate> candidates;
  for (const std::string& entry : split_list(*setting, ",")) {
    if (!same_word(entry, "none")) candidates.push_back({Origin::named, entry, paths_for(kind, entry)});
  }
  return candidates;
}

Candidate bundled_candidate(const Kind& kind, std::string_view name) {
  const std::string file = file_names(kind, fmt::format("-{}", name)).front();
  return {Origin::bundled, file, {Library::bundled_folder() / file}};
}

Finding examine(const Kind& kind, const Candidate& candidate) {
  try {
    return examine(kind, candidate.origin, Library::open(candidate.paths));
  } catch (const Error& error) {
    if (error.code() == ncclSystemError) throw;  // No fault of the plugin's, so no reason to go without it.
    const bool is_named = candidate.origin == Origin::named;
    return {.origin = candidate.origin,
            .library = candidate.name,
            .problem = is_named ? fmt::format("{}; {}", error.what(), accepted_versions(kind)) : error.what(),
            .absent = dynamic_cast<const Library::Absent*>(&error) != nullptr};
  }
}

std::vector<Finding> discover(const Kind& kind, const std::optional<std::string>& setting,
                              const Library* net) {
  std::vector<Finding> findings;
  for (const Candidate& candidate : external_candidates(kind, setting))
    findings.push_back(examine(kind, candidate));
  if (!setting && net != nullptr && findings.back().absent) {
    Finding& shared = findings.emplace_back(examine(kind, Origin::implicit, *net));
    shared.absent = shared.versions.empty();
  }
  return findings;
}

std::string describe_versions(const Kind& kind, const Library& library) {
  return fmt::format("it exports v{}; {}", fmt::join(examine(kind, Origin::named, library).versions, ", v"),
                     accepted_versions(kind));
}

void refuse(const Kind& kind, const Finding& finding, std::string_view variable) {
  if (finding.origin != Origin::named) return pass_over(kind, finding);
  fail(ncclInvalidUsage, "{} plugin {} ({}) cannot be used: {}", kind.word, finding.library, variable,
       finding.problem);
}

void pass_over(const Kind& kind, const Finding& finding) {
  const std::string text =
      fmt::format("going on without {} plugin {}: {}", kind.word, finding.library, finding.problem);
  if (finding.absent && finding.origin == Origin::implicit) return log::info(NCCL_INIT, "{}", text);
  warn_once(text);
}

}  // namespace weft::plugin
