#!/bin/bash
# isolated.sh OPTIONS PROGRAM TEST: runs one test with a /dev/shm (mounted with OPTIONS), a temporary folder
# and System V IPC of its own, and fails if anything is left in them.
#
# The tests cannot do this themselves: only a process with one thread may make a user namespace, and
# ThreadSanitizer starts a second one in every forked child.
set -euo pipefail
if [[ $1 != --inside ]]; then exec unshare --map-root-user --mount --ipc "$0" --inside "$@"; fi
options=$2 program=$3 test=$4

mount -t tmpfs -o "$options" tmpfs /dev/shm
TMPDIR=$(mktemp -d)
export TMPDIR
trap 'rm -rf "$TMPDIR"' EXIT

listed=$("$program" --gtest_filter="$test" --gtest_list_tests)
if [[ $listed != *"${test#*.}"* ]]; then
  echo "$program has no test $test"
  exit 1
fi
"$program" --gtest_filter="$test"

left=$(find /dev/shm "$TMPDIR" -mindepth 1 && tail --quiet --lines=+2 /proc/sysvipc/*)
if [[ -n $left ]]; then
  echo "left behind: $left"
  exit 1
fi
