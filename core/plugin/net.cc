#include "plugin/net.h"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>

#include "base/error.h"
#include "base/log.h"
#include "base/params.h"
#include "plugin/call.h"
#include "plugin/net_adapter.h"

namespace weft::plugin {
namespace {

struct Attempt {
  Finding finding;
  std::unique_ptr<Net> net;  // Null if the finding has a problem.
  bool other_name = false;   // It works, but is not the one asked for.
};

// Where the kernel has no RDMA device, neither the plugin nor libibverbs is loaded.
bool may_use_verbs(const NetRequest& request) {
  if (request.name) return same_word(*request.name, "IB");
  std::error_code absent;
  return !params::kIbDisable.get() && !std::filesystem::is_empty("/sys/class/infiniband", absent) && !absent;
}

std::vector<Candidate> net_candidates(const NetRequest& request) {
  // In NCCL an empty value means "none" for this kind alone.
  std::vector<Candidate> candidates;
  if (!params::kNetPlugin.is_empty()) candidates = external_candidates(kNetKind, params::kNetPlugin.text());
  if (may_use_verbs(request)) candidates.push_back(bundled_net("verbs"));
  if (request.name && same_word(*request.name, "UCX")) candidates.push_back(bundled_net("ucx"));
  candidates.push_back(bundled_net("socket"));
  return candidates;
}

// Returns null, with a problem in the finding, if the plugin cannot serve.
std::unique_ptr<Net> start(Finding& finding, const NetRequest& request) {
  TableState& state = table_state(finding.table->address);
  const Turn turn = take_turn_to_start(finding.table->address, finding.library);
  if (!state.first_name) state.first_name = table_name(*finding.table);
  finding.name = *state.first_name;
  if (state.refusal) {
    finding.problem = state.refusal->what();
    return nullptr;
  }
  try {
    std::unique_ptr<Net> net = start_net(*finding.table, request);
    log::take_plugin_warning();
    return net;
  } catch (const std::bad_alloc&) {
    throw;  // That is not the plugin's fault.
  } catch (const std::exception& error) {
    finding.problem = fmt::format("{}: {} ({})", finding.library, error.what(),
                                  describe_versions(kNetKind, finding.table->library));
    finding.absent = finding.origin == Origin::bundled && dynamic_cast<const NoNetDevice*>(&error) != nullptr;
    // After failing once, some third-party plugins claim success although they are unusable.
    if (finding.origin != Origin::bundled) state.refusal.emplace(ncclInvalidUsage, finding.problem);
    return nullptr;
  }
}

Attempt try_candidate(const Candidate& candidate, const NetRequest& request) {
  Attempt attempt{examine(kNetKind, candidate)};
  Finding& finding = attempt.finding;
  if (finding.table) attempt.net = start(finding, request);
  if (!attempt.net) return attempt;

  for (const NetDevice& device : attempt.net->devices()) {
    finding.details.push_back(fmt::format("device {}, {} Mb/s", device.name, device.megabits_per_second));
  }
  // Some plugins rename themselves during init, so either name counts.
  const std::string exported_name = std::exchange(finding.name, attempt.net->name());
  if (request.name && !same_word(*request.name, exported_name) && !same_word(*request.name, finding.name)) {
    finding.problem = fmt::format("{} is named {}, not {}", finding.library, finding.name, *request.name);
    attempt.other_name = true;
    attempt.net.reset();
  }
  return attempt;
}

// Falling back would leave a job that asked for its fast network running slowly.
bool is_barred(const Candidate& candidate, const std::vector<Attempt>& earlier) {
  const auto is_broken = [](const Attempt& attempt) {
    return attempt.finding.origin == Origin::named && !attempt.net && !attempt.other_name;
  };
  return candidate.origin == Origin::bundled && !earlier.empty() &&
         std::all_of(earlier.begin(), earlier.end(), is_broken);
}

// A bundled plugin steps aside if it does not load or has no device, but not for a bad setting.
bool refuses_settings(const Attempt& attempt) {
  const Finding& finding = attempt.finding;
  return finding.origin == Origin::bundled && finding.table && !attempt.net && !attempt.other_name &&
         !finding.absent;
}

std::string problems_of(const std::vector<Attempt>& attempts) {
  std::string text;
  for (const Attempt& attempt : attempts)
    text.append(text.empty() ? "" : "; ").append(attempt.finding.problem);
  return text;
}

// It is no fall-back to get the plugin that was asked for by name.
void note_passed_over(const std::vector<Attempt>& attempts, const NetRequest& request) {
  for (const Attempt& attempt : attempts) {
    const Finding& finding = attempt.finding;
    if (attempt.other_name || finding.origin == Origin::bundled ||
        (request.name && finding.origin == Origin::implicit)) {
      log::info(NCCL_INIT | NCCL_NET, "passing over net plugin {}: {}", finding.library, finding.problem);
    } else {
      pass_over(kNetKind, finding);
    }
  }
}

}  // namespace

std::unique_ptr<Net> open_net(const NetRequest& request) {
  std::vector<Attempt> failed;
  for (const Candidate& candidate : net_candidates(request)) {
    if (is_barred(candidate, failed)) {
      fail(ncclInvalidUsage, "{}={} gives no usable net plugin: {}", params::kNetPlugin.name(),
           params::kNetPlugin.text().value_or(""), problems_of(failed));
    }
    Attempt attempt = try_candidate(candidate, request);
    if (attempt.net) {
      note_passed_over(failed, request);
      log::info(NCCL_INIT | NCCL_NET, "using net plugin {} (ABI v{}) from {}", attempt.finding.name,
                attempt.finding.table->version, attempt.finding.library);
      return std::move(attempt.net);
    }
    if (refuses_settings(failed.emplace_back(std::move(attempt)))) break;
  }
  fail(ncclInvalidUsage, "there is no usable net plugin{}: {}", request.name ? " named " + *request.name : "",
       problems_of(failed));
}

std::vector<Finding> survey_nets() {
  const NetRequest request{.name = params::kNet.text()};
  std::vector<Attempt> attempts;
  std::vector<Finding> findings;
  std::string obstacle;  // For those that work.
  for (const Candidate& candidate : net_candidates(request)) {
    if (is_barred(candidate, attempts)) obstacle = "it is no fall-back for a plugin that was named";
    Finding finding = attempts.emplace_back(try_candidate(candidate, request)).finding;
    if (finding.problem.empty()) {
      finding.problem = obstacle;
      if (obstacle.empty()) obstacle = fmt::format("{} comes first", finding.name);
    } else if (obstacle.empty() && refuses_settings(attempts.back())) {
      obstacle = fmt::format("{} comes first, and fails", finding.name);
    }
    findings.push_back(std::move(finding));
  }
  return findings;
}

}  // namespace weft::plugin
