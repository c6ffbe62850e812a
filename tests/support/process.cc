#include "support/process.h"

#include <arpa/inet.h>
#include <gtest/gtest.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <ctime>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <thread>
#include <vector>

#include "support/device.h"

namespace weft::test {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

size_t entries_in(const char* folder) {
  return std::distance(std::filesystem::directory_iterator(folder), {});
}

struct Mapping {
  size_t bytes;
  bool shared;
  bool is_link;
};

std::vector<Mapping> mappings() {
  std::vector<Mapping> found;
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    size_t begin = 0;
    size_t end = 0;
    char dash = 0;
    std::string permissions;
    std::istringstream(line) >> std::hex >> begin >> dash >> end >> permissions;
    found.push_back({end - begin, permissions.ends_with('s'), line.find("memfd:weft-link") != line.npos});
  }
  return found;
}

}  // namespace

Resources Resources::held() {
  Resources now{.descriptors = entries_in("/proc/self/fd"), .threads = entries_in("/proc/self/task")};
  for (const Mapping& mapping : mappings()) now.shared_mappings += mapping.shared ? 1 : 0;
  now.gpu_objects = test::gpu_objects();
  return now;
}

bool Resources::within(const Resources& limit) const {
  return descriptors <= limit.descriptors && threads <= limit.threads &&
         shared_mappings <= limit.shared_mappings && gpu_objects <= limit.gpu_objects;
}

std::ostream& operator<<(std::ostream& out, const Resources& resources) {
  return out << resources.descriptors << " descriptors, " << resources.threads << " threads, "
             << resources.shared_mappings << " shared mappings and " << resources.gpu_objects
             << " GPU objects";
}

size_t mapping_count() { return mappings().size(); }

size_t link_memory_bytes() {
  size_t bytes = 0;
  for (const Mapping& mapping : mappings()) bytes += mapping.is_link ? mapping.bytes : 0;
  return bytes;
}

size_t resident_bytes() {
  size_t mapped_pages = 0;
  size_t resident_pages = 0;
  std::ifstream("/proc/self/statm") >> mapped_pages >> resident_pages;
  EXPECT_GT(resident_pages, 0U);
  return resident_pages * getpagesize();
}

double core_share_during(const std::function<void()>& body) {
  const Clock::time_point began = Clock::now();
  const std::clock_t used_before = std::clock();
  body();
  const double used = static_cast<double>(std::clock() - used_before) / CLOCKS_PER_SEC;
  return used / std::chrono::duration<double>(Clock::now() - began).count();
}

bool eventually(const std::function<bool()>& condition) {
  for (const Clock::time_point deadline = Clock::now() + 10s; Clock::now() < deadline;) {
    if (condition()) return true;
    std::this_thread::sleep_for(2ms);
  }
  return false;
}

void stop_process(int pid) {
  ASSERT_EQ(kill(pid, SIGSTOP), 0);
  const auto is_stopped = [](const std::filesystem::path& thread) {
    std::string stat;
    std::getline(std::ifstream(thread / "stat"), stat);
    return stat.find(") T ") != std::string::npos;
  };
  EXPECT_TRUE(eventually([&] {
    const std::filesystem::directory_iterator threads("/proc/" + std::to_string(pid) + "/task");
    return std::all_of(begin(threads), end(threads), is_stopped);
  }));
}

void forbid_system_call(int number) {
  sock_filter filter[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, static_cast<uint32_t>(number), 0, 1),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
  };
  const sock_fprog program{std::size(filter), filter};
  ASSERT_EQ(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
  ASSERT_EQ(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, &program), 0);
}

void pin_to_one_processor() {
  cpu_set_t processors;
  ASSERT_EQ(sched_getaffinity(0, sizeof processors, &processors), 0);
  int first = 0;
  while (!CPU_ISSET(first, &processors)) ++first;
  CPU_ZERO(&processors);
  CPU_SET(first, &processors);
  ASSERT_EQ(sched_setaffinity(0, sizeof processors, &processors), 0);
}

std::string free_loopback_address() {
  sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  socklen_t length = sizeof address;
  const int probe = socket(AF_INET, SOCK_STREAM, 0);
  EXPECT_EQ(bind(probe, reinterpret_cast<sockaddr*>(&address), length), 0);
  EXPECT_EQ(getsockname(probe, reinterpret_cast<sockaddr*>(&address), &length), 0);
  close(probe);
  return "127.0.0.1:" + std::to_string(ntohs(address.sin_port));
}

}  // namespace weft::test
