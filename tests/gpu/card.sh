#!/usr/bin/env bash
# Runs the suite and the benchmark on a GPU and writes a report. It works in the source tree and in a bundle,
# where it needs only bash, coreutils, grep and sed.
set -euo pipefail

usage() {
  cat <<'END'
usage: ./dev card [OPTION...], or card.sh [OPTION...] in an unpacked bundle
  --device NAME    hip, cuda or emulated; by default the first of hip and cuda that has a GPU
  --out FOLDER     for report.md and the logs; by default build/card, or card-report from a bundle
  --seconds N      the limit on the whole run, build included; from 40, and by default 480
  --pack FILE      only build, and write a bundle for another machine
  --bundle FILE    run this bundle instead of building
  --build FOLDER   use this finished build instead of building
Exit status: 0 if all passed, 1 if anything failed, 2 for bad usage, 3 if only the time ran out.
END
}

say() { printf '==> %s\n' "$*" >&2; }

die() {
  printf 'card: %s\n' "$*" >&2
  exit 2
}

here=$(dirname "$(readlink -f "$0")")
if [[ -e $here/bin/weft ]]; then
  tree='' root=$here out=card-report
else
  tree=$(readlink -f "$here/../..") root='' out=$tree/build/card
fi
device='' seconds=480 pack='' bundle=''
while (($# > 0)); do
  case $1 in
    -h | --help) usage && exit ;;
    --device | --out | --seconds | --pack | --bundle | --build) [[ -n ${2:-} ]] || die "$1 needs a value" ;;
    *) die "unknown option '$1' (see --help)" ;;
  esac
  if [[ $1 == --build ]]; then root=$(readlink -m "$2"); else printf -v "${1#--}" %s "$2"; fi
  shift 2
done
[[ $device =~ ^(|hip|cuda|emulated)$ ]] || die "--device is '$device', not hip, cuda or emulated"
[[ $seconds =~ ^([4-9][0-9]|[1-9][0-9]{2,5})$ ]] || die "--seconds is '$seconds', not a number from 40"
[[ -z $root || -x $root/bin/weft ]] || die "there is no $root/bin/weft"
[[ -z $bundle || -f $bundle ]] || die "there is no file $bundle"
[[ -z $pack || (-n $tree && -z $bundle) ]] || die "--pack needs the source tree, and no --bundle"

scratch=$(mktemp -d)
job=''
trap '[[ -z $job ]] || end_job; rm -rf "$scratch"' EXIT
trap 'exit 130' INT TERM HUP

# Building and packing.

KERNEL_TESTS=tests/gpu/kernel/gpu_kernel_test
SUITE=tests/api/api_test

build() { "$tree/dev" build card_programs; }

revision() {
  if [[ -e $root/revision ]]; then
    cat "$root/revision"
  else
    git -C "$tree" describe --always --dirty 2>/dev/null || echo unknown
  fi
}

# The C library must be the machine's, like the GPU's runtime, which a module loads by itself. The compiler's
# libraries are a fallback, since that runtime may need newer ones.
pack_libraries() {
  local name path
  mkdir -p "$1/system/compiler"
  find "$1" -type f \( -name '*.so*' -o -perm -u+x \) ! -name '*.sh' ! -path '*/drop-in/*' -exec ldd {} + |
    sed -n 's/^\s*\(\S*\) => \(\/.*\) (0x.*/\1 \2/p' | sort -u >"$scratch/libraries"
  while read -r name path; do
    case $name in
      libweft.so* | libc.so* | libm.so* | libdl.so* | libpthread.so* | librt.so*) ;;
      libstdc++.so* | libgcc_s.so*) cp -L "$path" "$1/system/compiler/$name" ;;
      *) cp -L "$path" "$1/system/$name" ;;
    esac
  done <"$scratch/libraries"
}

write_bundle() {
  local folder=$scratch/weft-card bytes
  mkdir "$folder"
  (cd "$root" && cp -a --parents bin/weft lib $KERNEL_TESTS $SUITE tests/api/*.so tests/gpu/emulator/*.so "$folder")
  cp "$here/card.sh" "$here/../api/quick.txt" "$folder"
  revision >"$folder/revision"
  pack_libraries "$folder"
  find "$folder/bin" "$folder/tests" -type f -exec strip {} +
  tar -czf "$scratch/bundle" -C "$scratch" weft-card
  bytes=$(stat -c %s "$scratch/bundle")
  ((bytes < 60 << 20)) || die "the bundle would have $((bytes >> 20)) MiB, and must stay under 60"
  cp -T "$scratch/bundle" "$pack"
  say "Wrote $pack ($((bytes >> 10)) KiB), with these modules: $(find "$folder/lib" -name 'libweft-gpu-*' -printf '%f ')"
}

if [[ -n $pack ]]; then
  if [[ -z $root ]]; then
    build
    root=$tree/build/release
  fi
  write_bundle
  exit
fi

# Steps, none of which may outlast the run.

# A process that hangs in a driver may not even die, so nothing waits for it.
end_job() {
  disown "$job" 2>/dev/null || true
  kill -TERM -- "-$job" 2>/dev/null || true
  sleep 1
  kill -KILL -- "-$job" 2>/dev/null || true
  job=''
}

end=$((seconds - 10))
patience=$((seconds / 8))
phase_end=$end
declare -A counts=([passed]=0 [FAILED]=0 [KILLED]=0 [unfinished]=0)

# phase PERCENT: the steps from here on may take that share of the time that is left.
phase() { phase_end=$((SECONDS + (end - SECONDS) * $1 / 100)); }

# step NAME LIMIT COMMAND...: sets `outcome` and `log`. A command that exceeds LIMIT seconds is killed.
step() {
  local name=$1 limit=$((SECONDS + $2)) began=$SECONDS
  shift 2
  log=$out/logs/${name//[^A-Za-z0-9.]/_}.txt outcome=unfinished
  if ((SECONDS < phase_end)); then
    set -m
    "$@" </dev/null >"$log" 2>&1 &
    job=$!
    set +m
    while kill -0 "$job" 2>/dev/null && ((SECONDS < limit && SECONDS < phase_end)); do sleep 0.05; done
    if kill -0 "$job" 2>/dev/null; then
      ((SECONDS < limit)) || outcome=KILLED
      end_job
    else
      outcome=passed
      wait "$job" || outcome=FAILED
      job=''
    fi
    say "$name: $outcome"
  fi
  counts[$outcome]=$((counts[$outcome] + 1))
  echo "| $name | $outcome | $((SECONDS - began)) |" >>"$scratch/steps"
  if [[ $outcome == FAILED || $outcome == KILLED ]]; then quote "$name" 40 >>"$scratch/failures"; fi
}

# quote TITLE LINES: the end of the last step's log.
quote() {
  printf '\n### %s\n\n```\n' "$1"
  tail -n "$2" "$log"
  printf '```\n'
}

section() {
  [[ ! -s $scratch/$1 ]] || { printf '\n## %b\n' "$2" && cat "$scratch/$1"; }
}

# finish [WHY NOTHING RAN]
finish() {
  local status=0 verdict=Passed
  ((counts[unfinished] == 0)) || status=3 verdict='Incomplete'
  ((counts[FAILED] + counts[KILLED] + $# == 0)) || status=1 verdict=FAILED
  verdict+=": ${1:+$1. }${counts[passed]} steps passed, ${counts[FAILED]} failed, ${counts[KILLED]} were killed"
  verdict+=" and ${counts[unfinished]} are unfinished, in $SECONDS s."
  {
    printf '# Weft on a GPU\n\n%s\n\n' "$verdict"
    if [[ $device == emulated ]]; then
      printf '**This ran on the emulator, not on a GPU. Its figures say nothing of a GPU.**\n\n'
    fi
    echo "Device: ${device:-none}. Revision: $(revision). $(uname -srm), $(date -u '+%F %R') UTC."
    section failures Failures
    section speed 'Speed on one device\n\n| Measurement | Result | Target |\n|---|---|---|'
    section machine Machine
    section steps 'Steps\n\n| Step | Outcome | Seconds |\n|---|---|---|'
    section benchmarks Benchmarks
  } >"$out/report.md"
  say "$verdict See $out/report.md"
  exit $status
}

# What to run.

prepare_programs() {
  if [[ -n $bundle ]]; then
    root=$scratch/weft-card
    step unpack $patience tar -xzf "$bundle" -C "$scratch"
  elif [[ -z $root ]]; then
    root=$tree/build/release
    step build "$seconds" build
  fi
  [[ ${outcome:-passed} == passed && -x $root/bin/weft ]] || finish "there are no programs to run"
  weft=$root/bin/weft
  quick=$root/quick.txt
  [[ -e $quick ]] || quick=$here/../api/quick.txt
  [[ -d $root/system ]] || return 0
  export LD_LIBRARY_PATH=$root/system${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
  timeout -s KILL 2 "$weft" --version &>/dev/null || LD_LIBRARY_PATH=$root/system/compiler:$LD_LIBRARY_PATH
}

# The lines that `weft info` has for the GPUs of one runtime.
gpus_of() { sed -n "/^GPUs through $1:/,/^[^ ]/{/^    [0-9]*: /p}" "$out/logs/weft_info.txt"; }

choose_device() {
  local tool
  unset "${!WEFT_@}" "${!NCCL_@}" "${!RCCL_@}" "${!OMPI_@}" "${!PMI@}" "${!SLURM_@}" "${!GTEST_@}" RANK WORLD_SIZE
  export NCCL_SOCKET_IFNAME=lo NCCL_CONF_FILE=/dev/null WEFT_SYSTEM_CONF_DIR=/nonexistent
  # Streams that share a hardware queue wait for each other, which ranks on one GPU must not.
  export CUDA_DEVICE_MAX_CONNECTIONS=32 GPU_MAX_HW_QUEUES=16
  [[ $device != emulated ]] || export WEFT_PLUGIN_PATH=$root/tests/gpu/emulator
  for tool in nvidia-smi rocm-smi; do
    if command -v $tool >/dev/null && [[ $device != emulated ]]; then
      step $tool $patience $tool
      [[ $outcome != passed ]] || quote $tool 60 >>"$scratch/machine"
    fi
  done
  step "weft info" $patience "$weft" info
  [[ $outcome == passed ]] || finish "weft info did not succeed"
  quote "weft info" 100 >>"$scratch/machine"
  for runtime in ${device:-hip cuda}; do
    runtime=${runtime/emulated/hip}
    gpus=$(gpus_of "$runtime" | wc -l)
    ((gpus == 0)) || break
  done
  ((gpus > 0)) || finish "there is no GPU to use, and weft info below says why"
  # The loader may have been pointed at it.
  if gpus_of "$runtime" | grep -F '(emulated)' >/dev/null; then device=emulated; fi
  device=${device:-$runtime}
  export TEST_DEVICE=$device WEFT_DEVICE=$runtime
}

# run_tests PROGRAM FILTER: each test in a process of its own.
run_tests() {
  local line suite listed
  if ! listed=$(timeout -s KILL 5 "$root/$1" --gtest_list_tests --gtest_filter="$2" 2>&1) || [[ $listed != *'  '* ]]; then
    finish "$1 has no test $2: $listed"
  fi
  while IFS= read -r line; do
    if [[ $line != ' '* ]]; then
      suite=${line%% *}
    else
      line=${line#  }
      step "$suite${line%% *}" $patience "$root/$1" --gtest_filter="$suite${line%% *}"
    fi
  done <<<"$listed"
}

# bench NAME COMMAND...
bench() {
  step "$1" $patience "${@:2}"
  [[ $outcome != passed ]] || quote "$1" 100 >>"$scratch/benchmarks"
}

# target NAME TARGET SED_SCRIPT ARGUMENT...: one GPU, whose ranks are streams of one process.
target() {
  local visible=${CUDA_VISIBLE_DEVICES:-0} hip_visible=${HIP_VISIBLE_DEVICES:-${CUDA_VISIBLE_DEVICES:-0}} result
  bench "$1" env CUDA_VISIBLE_DEVICES="${visible%%,*}" HIP_VISIBLE_DEVICES="${hip_visible%%,*}" EMULATED_GPUS=1 \
    "$weft" bench "${@:4}"
  result=$outcome
  [[ $outcome != passed ]] || result=$(sed -n "$3" "$log")
  echo "| $1 | $result | $2 |" >>"$scratch/speed"
}

vendors_library() {
  local name=libnccl
  [[ $runtime == cuda ]] || name=librccl
  { PATH=$PATH:/sbin timeout 2 ldconfig -p 2>/dev/null || true; } | sed -n "/$name\.so/s/.*=> //p" | sed -n 1p
}

run_benchmarks() {
  local size=256M calls=(-n 20) replays=(-n 100 -G 20) memory ranks collective nccl
  [[ $device != emulated ]] || size=256K calls=(-n 2 -w 1) replays=(-n 5 -G 2)
  target "all_reduce, 8 B, 2 ranks, from a graph" "under 5 us" 's/^ .* -1 *\([0-9.]*\) .*/\1 us/p' \
    all_reduce -t 2 -b 8 -e 8 "${replays[@]}"
  for memory in --registered ''; do
    for ranks in 2 4 8; do
      for collective in all_reduce all_gather reduce_scatter; do
        target "$collective, $size, $ranks ranks${memory:+, registered}" "85% of the copy" \
          's/^# Necessary.*, \(.*\)/\1/p' $collective -t $ranks -b $size -e $size "${calls[@]}" $memory
      done
    done
  done

  local sweep=("$weft" bench all_reduce -b 8 -e "$size" -f 8 "${calls[@]}")
  ranks=$((gpus < 2 ? 2 : gpus))
  bench "all_reduce, $ranks threads" "${sweep[@]}" -t $ranks
  nccl=$(vendors_library)
  if [[ $device == emulated || -z $nccl ]] || ((gpus < 2)); then
    printf '\nNCCL or RCCL was not timed: that takes two real GPUs, and a library that ldconfig knows.\n' \
      >>"$scratch/benchmarks"
  else
    bench "all_reduce, $ranks threads, ${nccl##*/}" env LD_PRELOAD="$nccl" "${sweep[@]}" -t $ranks
  fi
  bench "all_reduce, $ranks processes" "${sweep[@]}" --ranks $ranks
}

mkdir -p "$out/logs" || die "cannot write to $out"
out=$(readlink -f "$out")
prepare_programs
choose_device
mapfile -t quick_tests < <(grep '^[^#]' "$quick")
phase 20
run_tests $KERNEL_TESTS '*'
phase 35
for test in "${quick_tests[@]}"; do run_tests $SUITE "$test"; done
phase 60
run_benchmarks
phase 100
slow_tests='Collectives.*:Algorithms.*:Large*'
run_tests $SUITE "-$slow_tests:$(IFS=: && echo "${quick_tests[*]}")"
run_tests $SUITE "$slow_tests"
finish
