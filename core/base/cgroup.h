#pragma once

#include <cstdint>
#include <filesystem>

namespace weft {

struct CpuQuota {
  uint32_t millicores = 0;  // 0 if there is none.
  uint64_t group = 0;       // Names the cgroup that sets it, alike in every container of a machine.
};

// The tightest quota among this process's cgroups, v1 or v2, and those of their ancestors that it can see.
// `root` is where proc/ and the mount points are found. What cannot be read sets no limit.
CpuQuota tightest_cpu_quota(const std::filesystem::path& root = "/");

}  // namespace weft
