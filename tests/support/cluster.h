// Networks of the test's own, from which nothing reaches the real one. Failures throw.
#pragma once

#include <functional>
#include <string>
#include <vector>

namespace weft::test {

// Gives this process, which must have one thread, the right to make namespaces.
void become_root_of_a_namespace();

// Moves the calling thread to a network with only a loopback device.
void enter_empty_network();

// Commands of ip(8), one to a line, in the calling thread's network.
void run_ip(const std::string& commands);

// Network namespaces that stand in for machines. Make it before the test has started any thread.
class Cluster {
 public:
  // Machine m is called node-m, and has only a loopback device.
  static Cluster unconnected(int machines) { return {machines, false}; }

  // The same, with eth0 of each on one switch, at 10.0.0.(m+1)/24.
  explicit Cluster(int machines) : Cluster(machines, true) {}

  Cluster(const Cluster&) = delete;
  ~Cluster();

  // Gives each machine an interface of that name on a new switch, with `address(machine)` and its prefix
  // length. Machines for which that is empty are left out.
  void connect(const std::string& name, const std::function<std::string(int machine)>& address) const;

  void configure(int machine, const std::string& ip_commands) const;

  // For a child process, as in Job::prepare. It also sets NCCL_HOSTID, and unsets NCCL_SOCKET_IFNAME.
  void enter(int machine) const;

 private:
  Cluster(int machines, bool is_connected);

  int switches_;  // Descriptors of namespaces.
  std::vector<int> machines_;
};

}  // namespace weft::test
