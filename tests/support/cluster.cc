#include "support/cluster.h"

#include <fcntl.h>
#include <net/if.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cstdio>
#include <fstream>
#include <future>
#include <sstream>
#include <system_error>

namespace weft::test {
namespace {

void require(bool done, const std::string& action) {
  if (!done) throw std::system_error(errno, std::generic_category(), "cannot " + action);
}

// A network belongs to a thread, and the test's own could not return to the real one.
int make_network() {
  const auto make = [] {
    enter_empty_network();
    return open("/proc/thread-self/ns/net", O_RDONLY | O_CLOEXEC);
  };
  return std::async(std::launch::async, make).get();
}

void run_ip_in(int network, const std::string& commands) {
  const auto run = [&] {
    require(setns(network, CLONE_NEWNET) == 0, "enter a network");
    run_ip(commands);
  };
  std::async(std::launch::async, run).get();
}

}  // namespace

void become_root_of_a_namespace() {
  const uid_t user = geteuid();
  const gid_t group = getegid();
  static const bool done = [&] {
    require(unshare(CLONE_NEWUSER) == 0, "make a user namespace");
    std::ofstream("/proc/self/setgroups") << "deny";
    std::ofstream("/proc/self/uid_map") << "0 " << user << " 1";
    std::ofstream("/proc/self/gid_map") << "0 " << group << " 1";
    return geteuid() == 0;
  }();
  require(done, "become root in a user namespace");
}

void enter_empty_network() {
  require(unshare(CLONE_NEWNET) == 0, "make a network namespace");
  const int any = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
  ifreq loopback{.ifr_ifrn = {"lo"}};
  loopback.ifr_flags = IFF_UP;
  require(ioctl(any, SIOCSIFFLAGS, &loopback) == 0, "bring the loopback device up");
  close(any);
}

void run_ip(const std::string& commands) {
  FILE* ip = popen("PATH=$PATH:/usr/sbin:/sbin exec ip -batch -", "w");
  require(ip != nullptr, "start ip");
  std::fputs(commands.c_str(), ip);
  if (pclose(ip) != 0) throw std::runtime_error("ip failed to do this:\n" + commands);
}

Cluster::Cluster(int machines, bool is_connected) : machines_(machines) {
  become_root_of_a_namespace();
  switches_ = make_network();
  for (int& machine : machines_) machine = make_network();
  if (is_connected)
    connect("eth0", [](int machine) { return "10.0.0." + std::to_string(machine + 1) + "/24"; });
}

Cluster::~Cluster() {
  for (const int machine : machines_) close(machine);
  close(switches_);
}

void Cluster::connect(const std::string& name, const std::function<std::string(int machine)>& address) const {
  std::ostringstream ports;
  ports << "link add name " << name << " up type bridge\n";
  for (int machine = 0; machine < std::ssize(machines_); ++machine) {
    const std::string own = address(machine);
    if (own.empty()) continue;
    const std::string port = name + "." + std::to_string(machine);
    std::ostringstream commands;
    commands << "link add name " << name << " type veth peer name " << port << " netns /proc/" << getpid()
             << "/fd/" << switches_ << "\nlink set dev " << name << " addrgenmode none\naddress add " << own
             << " dev " << name << (own.find(':') != own.npos ? " nodad" : "") << "\nlink set dev " << name
             << " up\n";
    configure(machine, commands.str());
    ports << "link set dev " << port << " master " << name << " up\n";
  }
  run_ip_in(switches_, ports.str());
}

void Cluster::configure(int machine, const std::string& ip_commands) const {
  run_ip_in(machines_.at(machine), ip_commands);
}

void Cluster::enter(int machine) const {
  const std::string name = "node-" + std::to_string(machine);
  require(setns(machines_.at(machine), CLONE_NEWNET) == 0, "enter a network");
  require(unshare(CLONE_NEWUTS) == 0 && sethostname(name.data(), name.size()) == 0, "name a host");
  for (const int network : machines_) close(network);  // A rank holds no descriptor but its own.
  close(switches_);
  setenv("NCCL_HOSTID", name.c_str(), 1);
  unsetenv("NCCL_SOCKET_IFNAME");
}

}  // namespace weft::test
