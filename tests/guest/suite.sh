#!/bin/bash
# suite.sh BUILD quick|whole: runs each script in cases/ with these arguments, in one boot of the guest.
set -euo pipefail
here=$(dirname "$(readlink -f "$0")")
[[ -n ${TEST_RDMA_DEVICE:-} ]] || exec "$here/run.sh" "$here/suite.sh" "$@"

failed=()
for case in "$here"/cases/*.sh; do
  SECONDS=0
  "$here/../support/own_settings.sh" "$case" "$(readlink -f "$1")" "$2" || failed+=("${case##*/}")
  echo "${case##*/} took $SECONDS s on $TEST_RDMA_DEVICE"
done
if ((${#failed[@]} > 0)); then
  echo "FAILED: ${failed[*]}"
  exit 1
fi
