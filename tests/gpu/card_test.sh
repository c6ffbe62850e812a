#!/bin/bash
# card_test.sh BUILD: packs the build, and runs the bundle elsewhere with a suite that passes, fails and hangs.
set -euo pipefail
card=$(dirname "$(readlink -f "$0")")/card.sh
build=$(readlink -f "$1")
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
cd "$folder"

# expect STATUS COMMAND...
expect() {
  local status=0
  "${@:2}" || status=$?
  ((status == $1)) || { echo "status $status, not $1: ${*:2}" && exit 1; }
}

reports() {
  local text
  for text; do
    grep -qF -- "$text" card-report/report.md || { cat card-report/report.md && echo "lacks: $text" && exit 1; }
  done
}

expect 2 "$card" --device abacus
expect 2 "$card" --seconds 5
expect 2 "$card" --bundle absent.tar.gz
expect 0 "$card" --build "$build" --pack bundle.tar.gz

expect 1 env EMULATED_GPUS=0 "$card" --bundle bundle.tar.gz --device emulated --out card-report
reports 'FAILED: there is no GPU' 'there is no device'

tar -xzf bundle.tar.gz
mv weft-card 'moved here'
suite='moved here/tests/api/api_test'
kernel_tests='moved here/tests/gpu/kernel/gpu_kernel_test'
if LD_LIBRARY_PATH="$PWD/moved here/system" ldd 'moved here/bin/weft' "$suite" "$kernel_tests" | grep '=>' |
  grep -v -e 'moved here' -e 'lib\(c\|m\|dl\|rt\|pthread\|stdc++\|gcc_s\)\.so'; then
  echo "the bundle lacks the libraries above"
  exit 1
fi
expect 0 env TEST_DEVICE=emulated "$suite" --gtest_filter='Briefly.EveryType*:OtherNetPlugin.ThatOneRank*'

echo 'Quick.*' >'moved here/quick.txt'
cat >"$suite" <<'END'
#!/bin/bash
case $* in
  *list_tests*=Quick*) printf 'Quick.\n  Hangs\n  Fails\n' ;;
  *list_tests*=\*) printf 'Kernel.\n  Passes\n' ;;
  *list_tests*) printf 'Rest.\n  Passes\n' ;;
  *Hangs) trap '' TERM && echo $$ >hung.pid && exec sleep 600 ;;
  *Fails) echo 'its own words' && exit 1 ;;
  *) [[ $TEST_DEVICE == emulated ]] ;;
esac
END
cp "$suite" "$kernel_tests"
expect 1 timeout 64 'moved here/card.sh' --device emulated --seconds 64
reports 'emulator, not on a GPU' '| Quick.Hangs | KILLED' '| Quick.Fails | FAILED' 'its own words' \
  '| Kernel.Passes | passed' '| Rest.Passes | passed' 'from a graph | passed' '# Necessary bytes'
expect 1 grep -q '^State:.[^Z]' <(cat "/proc/$(<hung.pid)/status" 2>/dev/null)
