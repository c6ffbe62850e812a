#include "bench/membership.h"

#include <sodium.h>
#include <sys/socket.h>

#include <array>
#include <charconv>
#include <cstdlib>
#include <string>
#include <string_view>

#include "base/error.h"
#include "base/params.h"
#include "bench/handles.h"

namespace weft::cli {

struct LauncherVariables {
  const char* rank;
  const char* ranks;
  const char* local_ranks;
  const char* hosts;  // A host list that starts with rank 0's; null if there is none.
  // Equal on all of a job's ranks, and different between jobs. The first is needed; the others add to it.
  std::array<const char*, 3> identity;
};

namespace {

// Innermost first: torchrun may run under mpirun, and either under srun.
constexpr LauncherVariables kTorchrun{"RANK",
                                      "WORLD_SIZE",
                                      "LOCAL_WORLD_SIZE",
                                      "MASTER_ADDR",
                                      {"MASTER_PORT", "TORCHELASTIC_RUN_ID", "TORCHELASTIC_RESTART_COUNT"}};
constexpr LauncherVariables kOpenMpi{"OMPI_COMM_WORLD_RANK",
                                     "OMPI_COMM_WORLD_SIZE",
                                     "OMPI_COMM_WORLD_LOCAL_SIZE",
                                     nullptr,
                                     {"PMIX_NAMESPACE", "OMPI_MCA_orte_precondition_transports"}};
constexpr LauncherVariables kHydra{"PMI_RANK", "PMI_SIZE", "MPI_LOCALNRANKS", nullptr, {"PMI_FD"}};
// A batch script has SLURM_PROCID too, but no step.
constexpr LauncherVariables kSrun{"SLURM_PROCID",
                                  "SLURM_STEP_NUM_TASKS",
                                  nullptr,
                                  "SLURM_STEP_NODELIST",
                                  {"SLURM_JOB_ID", "SLURM_STEP_ID"}};

// Below the ports that the kernel assigns, and those that torchrun takes by default.
constexpr int kFirstPort = 20000;
constexpr int kPorts = 9000;

std::string variable(const char* name) {
  const char* value = name != nullptr ? std::getenv(name) : nullptr;
  return value != nullptr ? value : "";
}

bool is_set(const Param& param) { return !setting(param).empty(); }

std::optional<int> number(const char* name) {
  const std::string text = variable(name);
  if (text.empty()) return std::nullopt;
  int value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc{} || *end != '\0' || value < 0) {
    fail(ncclInvalidArgument, "{}={} is not a whole number", name, text);
  }
  return value;
}

// "node[07-09,12]-ib,other" gives "node07-ib".
std::string first_host(std::string_view list) {
  std::string host;
  bool in_brackets = false;
  bool past_first_number = false;
  for (const char c : list) {
    if (c == '[' || c == ']') {
      in_brackets = c == '[';
      past_first_number = false;
    } else if (c == ',' && !in_brackets) {
      break;
    } else if (in_brackets && (c == ',' || c == '-')) {
      past_first_number = true;
    } else if (!past_first_number) {
      host += c;
    }
  }
  return host;
}

std::string rendezvous_host(const Membership& job) {
  if (job.local_ranks == job.ranks) return "127.0.0.1";
  const std::string hosts = variable(job.launcher->hosts);
  if (job.launcher == &kSrun) return first_host(hosts);
  const bool bare_ipv6 = hosts.find(':') != std::string::npos && !hosts.starts_with('[');
  return bare_ipv6 ? "[" + hosts + "]" : hosts;
}

// MPICH and Intel MPI name no job, but all ranks of a machine have a socket to the same proxy process.
std::string hydra_proxy() {
  ucred peer{};
  socklen_t length = sizeof peer;
  const int fd = number(kHydra.identity[0]).value_or(-1);
  const bool known = getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &length) == 0 && peer.pid > 0;
  return known ? std::to_string(peer.pid) : "";
}

std::string job_identity(const LauncherVariables& launcher) {
  if (&launcher == &kHydra) return hydra_proxy();
  if (variable(launcher.identity[0]).empty()) return "";
  std::string identity;
  for (const char* name : launcher.identity) identity += variable(name) + "\n";
  return identity;
}

}  // namespace

std::optional<Membership> find_membership() {
  const auto present = [](const char* name) { return !variable(name).empty(); };
  for (const LauncherVariables* launcher : {&kTorchrun, &kOpenMpi, &kHydra, &kSrun}) {
    if (!present(launcher->rank) || !present(launcher->ranks)) continue;
    // srun can set the PMI variables itself, and then knows more.
    if (launcher == &kHydra && !present(kHydra.local_ranks) && present(kSrun.ranks)) continue;

    Membership job{*number(launcher->rank), *number(launcher->ranks), number(launcher->local_ranks),
                   launcher};
    if (job.rank >= job.ranks) {
      fail(ncclInvalidArgument, "{}={} is not below {}={}", launcher->rank, job.rank, launcher->ranks,
           job.ranks);
    }
    if (launcher == &kSrun && number("SLURM_STEP_NUM_NODES") == 1) job.local_ranks = job.ranks;
    return job;
  }
  return std::nullopt;
}

void arrange_rendezvous(const Membership& job) {
  if (job.ranks == 1 || is_set(params::kCommId)) return;
  const std::string host = rendezvous_host(job);
  const std::string identity = job_identity(*job.launcher);
  if (host.empty() || identity.empty()) {
    fail(ncclInvalidUsage,
         "the launcher that set {} does not say where rank 0 can be reached; give every rank "
         "NCCL_COMM_ID=HOST:PORT, a free port on rank 0's machine, and the same random WEFT_JOB_SECRET",
         job.launcher->rank);
  }

  if (sodium_init() < 0) fail(ncclSystemError, "cannot start libsodium");
  std::array<unsigned char, crypto_generichash_BYTES> digest{};
  std::array<char, 2 * sizeof digest + 1> secret{};
  crypto_generichash(digest.data(), digest.size(), reinterpret_cast<const unsigned char*>(identity.data()),
                     identity.size(), nullptr, 0);
  sodium_bin2hex(secret.data(), secret.size(), digest.data(), digest.size());
  const int port = kFirstPort + (digest[0] << 8 | digest[1]) % kPorts;
  setenv(params::kCommId.name(), fmt::format("{}:{}", host, port).c_str(), 1);
  if (!is_set(params::kJobSecret)) setenv(params::kJobSecret.name(), secret.data(), 1);
}

}  // namespace weft::cli
