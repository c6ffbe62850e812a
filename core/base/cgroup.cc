#include "base/cgroup.h"

#include <sys/stat.h>

#include <algorithm>
#include <boost/algorithm/string/replace.hpp>
#include <fstream>
#include <optional>
#include <sstream>
#include <string>
#include <vector>

namespace weft {
namespace {

namespace fs = std::filesystem;

enum class Version { v1, v2 };

struct Cgroup {
  Version version;
  fs::path path;  // Within its hierarchy.
};

bool lists_cpu(const std::string& names) { return ("," + names + ",").find(",cpu,") != std::string::npos; }

// A controller belongs to one hierarchy, so v2 has the CPU controller only where no v1 hierarchy does.
std::optional<Cgroup> own_cpu_cgroup(const fs::path& root) {
  std::ifstream file(root / "proc/self/cgroup");
  std::optional<Cgroup> unified;
  for (std::string id, controllers, path;
       std::getline(file, id, ':') && std::getline(file, controllers, ':') && std::getline(file, path);) {
    if (lists_cpu(controllers)) return Cgroup{Version::v1, path};
    if (controllers.empty()) unified = Cgroup{Version::v2, path};
  }
  return unified;
}

fs::path unescaped(std::string field) {
  boost::replace_all(field, "\\040", " ");
  boost::replace_all(field, "\\134", "\\");
  return field;
}

// The folders of the cgroup and its ancestors, outermost first. A container's mount starts below the top.
std::vector<fs::path> folders_down_to(const Cgroup& cgroup, const fs::path& root) {
  std::vector<fs::path> folders;
  std::ifstream mounts(root / "proc/self/mountinfo");
  for (std::string line; std::getline(mounts, line);) {
    const size_t dash = line.find(" - cgroup");
    if (dash == std::string::npos) continue;
    std::string skipped, top, mount_point, type, options;
    std::istringstream(line) >> skipped >> skipped >> skipped >> top >> mount_point;
    std::istringstream(line.substr(dash)) >> skipped >> type >> skipped >> options;
    if (cgroup.version == Version::v2 ? type != "cgroup2" : !lists_cpu(options)) continue;

    const fs::path below = cgroup.path.lexically_relative(unescaped(top));
    if (below.empty() || *below.begin() == "..") continue;
    folders.push_back(root / unescaped(mount_point).relative_path());
    for (const fs::path& name : below) {
      if (name != ".") folders.push_back(folders.back() / name);
    }
  }
  return folders;
}

// No limit is written as "max" in v2 and as -1 in v1.
uint32_t millicores_of(const fs::path& folder, Version version) {
  double quota = 0;
  double period = 0;
  if (version == Version::v2) {
    std::ifstream(folder / "cpu.max") >> quota >> period;
  } else {
    std::ifstream(folder / "cpu.cfs_quota_us") >> quota;
    std::ifstream(folder / "cpu.cfs_period_us") >> period;
  }
  if (quota <= 0 || period <= 0) return 0;
  return static_cast<uint32_t>(std::clamp<double>(1000 * quota / period, 1, UINT32_MAX));
}

}  // namespace

CpuQuota tightest_cpu_quota(const fs::path& root) {
  CpuQuota tightest;
  const auto cgroup = own_cpu_cgroup(root);
  if (!cgroup) return tightest;
  for (const fs::path& folder : folders_down_to(*cgroup, root)) {
    const uint32_t millicores = millicores_of(folder, cgroup->version);
    // Of two equal quotas the outer one binds first, since more processes draw on it.
    if (millicores == 0 || (tightest.millicores != 0 && millicores >= tightest.millicores)) continue;
    // Paths differ between containers; the inode number is the kernel's own id for the cgroup.
    struct stat status {};
    if (stat(folder.c_str(), &status) == 0) tightest = {millicores, status.st_ino};
  }
  return tightest;
}

}  // namespace weft
