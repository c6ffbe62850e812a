#include "plugin/net.h"

#include <fmt/format.h>

#include "base/error.h"
#include "base/log.h"
#include "base/params.h"
#include "plugin/call.h"
#include "plugin/discovery.h"
#include "plugin/net_abi.h"

namespace weft::plugin {
namespace {

struct Attempt {
  NetCandidate report;
  std::unique_ptr<Net> net;  // Null if the report has a problem.
  bool other_name = false;   // It works, but is not the one asked for.
};

std::vector<Candidate> net_candidates() {
  std::vector<Candidate> candidates = external_candidates(kNetKind, params::kNetPlugin.text());
  candidates.push_back(bundled_candidate(kNetKind, "socket"));
  return candidates;
}

std::pair<const NetAbi*, const void*> newest_table(const Library& library) {
  std::vector<std::string> symbols;
  for (const NetAbi* abi : kNetAbis) {
    symbols.push_back(fmt::format("ncclNetPlugin_v{}", abi->version));
    if (const void* table = library.symbol(symbols.back())) return {abi, table};
  }
  fail(ncclInvalidUsage, "{} does not export {}", library.path(), fmt::join(symbols, " or "));
}

void start(const Candidate& candidate, const NetRequest& request, Attempt& attempt) {
  NetCandidate& report = attempt.report;
  const Library library = Library::open(candidate.paths);
  report.library = library.path();
  const auto [abi, table] = newest_table(library);
  report.abi_version = abi->version;

  TableState& state = table_state(table);
  const std::lock_guard lock(state.mutex);
  report.name = abi->table_name(table);
  if (state.refusal) throw Error(*state.refusal);
  log::take_plugin_warning();  // An earlier warning is no reason for a later failure.
  try {
    attempt.net = abi->start(library, table, request);
  } catch (const Error& error) {
    const Error located(error.code(), fmt::format("{}: {}", library.path(), error.what()));
    // After failing once, some third-party plugins claim success although they are unusable.
    if (candidate.origin != Origin::bundled) state.refusal = located;
    throw Error(located);
  }
  log::take_plugin_warning();
}

Attempt try_candidate(const Candidate& candidate, const NetRequest& request) {
  Attempt attempt{.report = {.library = candidate.name}};
  NetCandidate& report = attempt.report;
  try {
    start(candidate, request, attempt);
  } catch (const Error& error) {
    report.problem = error.what();
    return attempt;
  }

  // Some plugins rename themselves during init, so either name counts.
  const std::string exported_name = std::exchange(report.name, attempt.net->name());
  report.devices.assign(attempt.net->devices().begin(), attempt.net->devices().end());
  if (request.name && !same_word(*request.name, exported_name) && !same_word(*request.name, report.name)) {
    report.problem = fmt::format("{} is named {}", report.library, report.name);
    attempt.other_name = true;
    attempt.net.reset();
  }
  return attempt;
}

}  // namespace

std::unique_ptr<Net> open_net(const NetRequest& request) {
  std::vector<std::string> problems;
  bool named_one_failed = false;
  bool named_one_works = false;
  for (const Candidate& candidate : net_candidates()) {
    // Falling back would leave a job that asked for its fast network running slowly, with no word why.
    if (candidate.origin == Origin::bundled && named_one_failed && !named_one_works) {
      fail(ncclInvalidUsage, "{}={} gives no usable net plugin: {}", params::kNetPlugin.name(),
           params::kNetPlugin.text().value_or(""), fmt::join(problems, "; "));
    }
    Attempt attempt = try_candidate(candidate, request);
    const NetCandidate& report = attempt.report;
    if (attempt.net) {
      log::info(NCCL_NET, "using net plugin {} (ABI v{}) from {}", report.name, report.abi_version,
                report.library);
      return std::move(attempt.net);
    }
    log::info(NCCL_NET, "passing over net plugin {}: {}", candidate.name, report.problem);
    problems.push_back(report.problem);
    if (candidate.origin == Origin::named) (attempt.other_name ? named_one_works : named_one_failed) = true;
  }
  fail(ncclInvalidUsage, "there is no usable net plugin{}: {}", request.name ? " named " + *request.name : "",
       fmt::join(problems, "; "));
}

std::vector<NetCandidate> survey_nets() {
  std::vector<NetCandidate> reports;
  for (const Candidate& candidate : net_candidates()) reports.push_back(try_candidate(candidate, {}).report);
  return reports;
}

}  // namespace weft::plugin
