#pragma once

#include <string>

namespace weft::test {

// Has the script run in a network namespace of its own. `far` runs a command in a second one, which a cable
// joins to that.
inline std::string on_two_machines(const std::string& script) {
  return R"sh(cat >script <<'END'
    set -e
    unshare --net sh -c 'echo $$ >holder; exec sleep 120' >/dev/null 2>&1 &
    await holder
    trap 'kill $(cat holder)' EXIT
    far() { nsenter --target "$(cat holder)" --net "$@"; }
    ip link add cable type veth peer name cable netns "$(cat holder)"
    for side in 1:env 2:far; do
      ${side#*:} ip address add "192.0.2.${side%:*}/24" dev cable
      ${side#*:} ip link set cable up
      ${side#*:} ip link set lo up
    done
    export NCCL_SOCKET_IFNAME=cable
    set +e
  )sh" + script +
         "\nEND\nPATH=$PATH:/usr/sbin:/sbin unshare --map-root-user --net bash script";
}

}  // namespace weft::test
