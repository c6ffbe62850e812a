#include "base/machine.h"

#include <linux/mempolicy.h>
#include <sched.h>
#include <sodium/crypto_shorthash.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>
#include <climits>
#include <cstdlib>
#include <fstream>
#include <map>
#include <unordered_map>

#include <weft/detail/per_process.hpp>
#include "base/cgroup.h"
#include "base/params.h"
#include "base/topology.h"

namespace weft {
namespace {

using Mask = std::vector<uint64_t>;

constexpr int kWordBits = 64;
constexpr size_t kMostCpus = 1 << 16;
constexpr int kMostNodes = 1024;
constexpr uint32_t kMillicoresPerCore = 1000;

std::vector<int> members_of(const Mask& mask) {
  std::vector<int> members;
  for (size_t i = 0; i < mask.size(); ++i) {
    for (uint64_t word = mask[i]; word != 0; word &= word - 1) {
      members.push_back(static_cast<int>(i) * kWordBits + std::countr_zero(word));
    }
  }
  return members;
}

Mask thread_affinity() {
  Mask mask(kMostCpus / kWordBits);
  if (sched_getaffinity(0, mask.size() * sizeof(uint64_t), reinterpret_cast<cpu_set_t*>(mask.data())) != 0) {
    return {};
  }
  const auto highest = std::find_if(mask.rbegin(), mask.rend(), [](uint64_t word) { return word != 0; });
  return {mask.begin(), highest.base()};
}

std::string first_line_of(const char* path) {
  std::string line;
  std::getline(std::ifstream(path), line);
  return line;
}

uint64_t hash_of(const std::string& text) {
  constexpr std::array<unsigned char, crypto_shorthash_KEYBYTES> kKey{};
  std::array<unsigned char, crypto_shorthash_BYTES> hash{};
  crypto_shorthash(hash.data(), reinterpret_cast<const unsigned char*>(text.data()), text.size(),
                   kKey.data());
  return std::bit_cast<uint64_t>(hash);
}

// A machine with one node is spared the cost of loading the topology, unless hwloc is told of another one.
bool is_uniform() {
  return first_line_of("/sys/devices/system/node/online") == "0" &&
         std::getenv("HWLOC_SYNTHETIC") == nullptr && std::getenv("HWLOC_XMLFILE") == nullptr;
}

uint64_t this_network_namespace() {
  struct stat facts {};
  return stat("/proc/thread-self/ns/net", &facts) == 0 ? facts.st_ino : 0;
}

size_t count_of(const Mask& mask) {
  size_t count = 0;
  for (const uint64_t word : mask) count += std::popcount(word);
  return count;
}

// The ranks of one host that have the same affinity.
struct Team {
  Mask cpus;
  std::vector<size_t> ranks;
};

// A team is crowded if the ranks confined to its processors outnumber them, or if all ranks that may use any
// of them outnumber the processors that they have together. The masks have one length.
bool is_crowded(const Team& team, std::span<const Team> neighbours) {
  size_t confined = 0;
  size_t competing = 0;
  Mask pool = team.cpus;
  for (const Team& other : neighbours) {
    uint64_t shared = 0;
    uint64_t beyond = 0;
    for (size_t i = 0; i < pool.size(); ++i) {
      shared |= other.cpus[i] & team.cpus[i];
      beyond |= other.cpus[i] & ~team.cpus[i];
    }
    if (shared == 0) continue;
    competing += other.ranks.size();
    if (beyond == 0) confined += other.ranks.size();
    for (size_t i = 0; i < pool.size(); ++i) pool[i] |= other.cpus[i];
  }
  return confined > count_of(team.cpus) || competing > count_of(pool);
}

std::vector<Team> teams_of(std::span<const Placement> all, std::span<const size_t> ranks) {
  std::vector<Team> teams;
  size_t words = 0;
  for (const size_t rank : ranks) {
    const Mask& cpus = all[rank].cpus;
    words = std::max(words, cpus.size());
    auto team = std::find_if(teams.begin(), teams.end(), [&](const Team& t) { return t.cpus == cpus; });
    if (team == teams.end()) team = teams.insert(team, {cpus});
    team->ranks.push_back(rank);
  }
  for (Team& team : teams) team.cpus.resize(words);
  return teams;
}

void mark_crowded_on_host(std::span<const Placement> all, std::span<const size_t> ranks,
                          std::vector<bool>& crowded) {
  std::map<uint64_t, uint64_t> millicores_wanted;  // By quota group.
  for (const size_t rank : ranks) {
    if (all[rank].quota_millicores != 0) millicores_wanted[all[rank].quota_group] += kMillicoresPerCore;
  }
  const std::vector<Team> teams = teams_of(all, ranks);
  for (const Team& team : teams) {
    const bool short_of_cpus = is_crowded(team, teams);
    for (const size_t rank : team.ranks) {
      const uint32_t quota = all[rank].quota_millicores;
      crowded[rank] = short_of_cpus || (quota != 0 && millicores_wanted[all[rank].quota_group] > quota);
    }
  }
}

}  // namespace

Placement this_placement() {
  std::array<char, HOST_NAME_MAX + 1> name{};
  gethostname(name.data(), name.size() - 1);
  const CpuQuota quota = tightest_cpu_quota();

  Placement placement{.host_name = name.data(),
                      .cpus = thread_affinity(),
                      .quota_millicores = quota.millicores,
                      .quota_group = quota.group,
                      .numa_node = 0,
                      .socket = 0,
                      .network_namespace = this_network_namespace()};
  placement.host = hash_of(params::kHostId.text().value_or(placement.host_name +
                                                           first_line_of("/proc/sys/kernel/random/boot_id")));
  if (is_uniform()) return placement;
  const std::vector<int> cpus = members_of(placement.cpus);
  placement.numa_node = per_process<Topology>().common_node(cpus);
  placement.socket = per_process<Topology>().common_socket(cpus);
  return placement;
}

int usable_cores(const Placement& placement) {
  size_t cores = count_of(placement.cpus);
  if (placement.quota_millicores != 0) {
    cores = std::min<size_t>(cores, placement.quota_millicores / kMillicoresPerCore);
  }
  return std::max(static_cast<int>(cores), 1);
}

std::vector<bool> crowded_ranks(std::span<const Placement> ranks) {
  std::unordered_map<uint64_t, std::vector<size_t>> ranks_of_host;
  for (size_t rank = 0; rank < ranks.size(); ++rank) ranks_of_host[ranks[rank].host].push_back(rank);
  std::vector<bool> crowded(ranks.size());
  for (const auto& [host, neighbours] : ranks_of_host) mark_crowded_on_host(ranks, neighbours, crowded);
  return crowded;
}

void prefer_numa_nodes(std::span<std::byte> pages, int node, int other_node) {
  std::array<uint64_t, kMostNodes / kWordBits> mask{};
  int named = 0;
  for (const int wanted : {node, other_node == node ? -1 : other_node}) {
    if (wanted < 0 || wanted >= kMostNodes) continue;
    mask[wanted / kWordBits] |= uint64_t{1} << (wanted % kWordBits);
    ++named;
  }
  if (named == 0) return;
  // Directly, as hwloc's call needs a topology to stay loaded. The kernel reads one bit fewer than it is
  // told.
  syscall(SYS_mbind, pages.data(), pages.size(), long{named == 1 ? MPOL_PREFERRED : MPOL_INTERLEAVE},
          mask.data(), long{kMostNodes + 1}, 0L);
}

Caches these_caches() { return per_process<Topology>().caches(sched_getcpu()); }

}  // namespace weft
