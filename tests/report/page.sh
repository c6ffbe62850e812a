#!/usr/bin/env bash
# page.sh BUILD FOLDER: runs real jobs, checks their page in headless Chromium, and leaves report.png in FOLDER.
set -euo pipefail

# Chromium gets no network but a loopback of its own.
if [[ -z ${TEST_OWN_NETWORK:-} ]]; then
  TEST_OWN_NETWORK=1 exec unshare --map-root-user --net "$(dirname "$0")/../support/own_settings.sh" "$0" "$@"
fi
ip link set lo up

here=$(realpath "$(dirname "$0")")
build=$(realpath "$1")
mkdir -p "$2"
cd "$2"
rm -rf traces hostile

report() { # FOLDER NAME
  NCCL_PROFILER_PLUGIN=trace WEFT_OUTPUT_DIR=$1 \
    "$build/bin/weft" run -n 4 "$build/tests/report/late_rank" 2 200 "$2"
  "$build/bin/weft" report "$1"
}

browse() {
  chromium --headless --no-sandbox --disable-gpu --hide-scrollbars --allow-file-access-from-files \
    --user-data-dir="$PWD/profile" "$@" 2>chromium.log
}

report hostile 'tp "0"\é</script><img src=x>&amp;' >/dev/null
cp "$here/page_checks.html" hostile
browse --dump-dom "file://$PWD/hostile/page_checks.html" | grep -E '^(ok|FAILED|All hold)' | tee verdicts
grep -q '^All hold' verdicts

report traces tensor
browse --window-size=1140,1376 --screenshot="$PWD/report.png" "file://$PWD/traces/report.html"
echo "Wrote $PWD/report.png"
