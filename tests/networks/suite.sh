#!/bin/bash
# suite.sh BUILD quick|whole PLUGIN...: `weft check`, and tests/api with all of its traffic on each plugin. That is
# on TEST_RDMA_DEVICE if it is set, which adds the plugins' tests that need one, and otherwise on loopback.
set -uo pipefail
build=$1 extent=$2
shift 2

failed=()
step() {
  SECONDS=0
  "$(dirname "$0")/../support/own_settings.sh" env "${@:2}" || failed+=("$1")
  echo "$1 took $SECONDS s"
}

extent_of_check=()
device_tests='OnRdma*:InGuest*'
api_tests='Briefly.EveryCollectiveOnEveryRoute:Briefly.Destroy*:Collectives.*:SendRecv.*:Groups.*:OneThread.*:OneSided.*:Suspend.*'
api_tests+=':Disagreement.*:KilledRank.*:LeavingRank.*:ExitingRank.*:Abort.*:Timeout.*:Shrink.*:Recovery.*:Revoke.*'
api_tests+=-Collectives.AreRightOverSharedMemory:Collectives.AreRightWithoutPeerAccess
if [[ $extent == quick ]]; then
  extent_of_check=(--table ncclNetPlugin_v12)
  api_tests='Briefly.EveryCollectiveOnEveryRoute:KilledRank.EndsTheCalls*:Abort.FromAnotherThread*:ExitingRank.*'
fi
# Without KVM, a process takes the guest about a second to start.
if [[ $extent == quick && -n ${TEST_IN_GUEST:-} ]]; then
  extent_of_check+=(--rule large-receive)
  device_tests='OnRdmaVerbs.*:InGuestVerbs.*:InGuestVerbsJobs.RanksOnTwo*:InGuestUcx.EachPort*'
  api_tests=
fi

[[ -z ${TEST_RDMA_DEVICE:-} ]] ||
  step "The tests on $TEST_RDMA_DEVICE" "$build/tests/networks/networks_test" --gtest_filter="$device_tests"
for plugin; do
  device=()
  [[ -z ${TEST_RDMA_DEVICE:-} ]] ||
    device=(NCCL_IB_DISABLE=0 "NCCL_IB_HCA==$TEST_RDMA_DEVICE:1" "UCX_NET_DEVICES=$TEST_RDMA_DEVICE:1")
  step "weft check of $plugin" "${device[@]}" \
    "$build/bin/weft" check "$build/lib/weft/libnccl-net-$plugin.so" --timeout 120 "${extent_of_check[@]}"
  # These count on a short send ending before its receive is posted.
  filter=$api_tests
  [[ $plugin != verbs || $extent == quick ]] || filter+=':Suspend.*KeepsASend*:SendRecv.AShortOneWaits*'
  [[ -z $api_tests ]] ||
    step "tests/api over $plugin" TEST_NET_PLUGIN="$plugin" \
      LSAN_OPTIONS="suppressions=$(dirname "$(readlink -f "$0")")/exit_leaks.supp:print_suppressions=0" \
      "$build/tests/api/api_test" --gtest_filter="$filter"
done
((${#failed[@]} == 0)) || printf 'FAILED: %s\n' "${failed[@]}"
exit ${#failed[@]}
