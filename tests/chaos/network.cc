#include "chaos/network.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>
#include <unistd.h>

#include "base/error.h"

namespace weft::test {
namespace {

Fd this_network() { return Fd(open("/proc/thread-self/ns/net", O_RDONLY | O_CLOEXEC)); }

void enter(const Fd& network) {
  if (setns(network.get(), CLONE_NEWNET) != 0) fail_system("enter a network");
}

// The neighbour is fixed, so that no failed ARP request gives a cut away.
void wire_up(int self, int other) {
  run_ip(
      fmt::format("address add 10.0.0.{0}/32 dev lo\n"
                  "link set end{0} address 02:00:00:00:00:0{0} up\n"
                  "route add 10.0.0.{1} dev end{0} src 10.0.0.{0}\n"
                  "neighbour add 10.0.0.{1} lladdr 02:00:00:00:00:0{1} dev end{0} nud permanent\n",
                  self, other));
}

}  // namespace

void hide_folders(std::initializer_list<const char*> folders) {
  if (unshare(CLONE_NEWNS) != 0 || mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) != 0)
    fail_system("make a mount namespace");
  for (const char* folder : folders) {
    if (mount("tmpfs", folder, "tmpfs", 0, nullptr) != 0) fail_system("mount an empty folder");
  }
}

void enter_empty_machine() {
  enter_empty_network();
  hide_folders({"/dev/shm", "/run"});
}

TwoMachines::TwoMachines() {
  const Fd near = this_network();
  enter_empty_network();
  far_ = this_network();
  run_ip(fmt::format("link add end2 type veth peer name end1 netns /proc/{}/fd/{}\n", getpid(), near.get()));
  wire_up(2, 1);
  enter(near);
  wire_up(1, 2);
}

void TwoMachines::move_to_the_far_one() const { enter(far_); }

void TwoMachines::cut_silently() {
  run_ip(
      "link set end1 address 02:00:00:00:00:11\n"
      "neighbour replace 10.0.0.2 lladdr 02:00:00:00:00:12 dev end1 nud permanent\n");
}

void TwoMachines::unplug() { run_ip("link delete end1\n"); }

}  // namespace weft::test
