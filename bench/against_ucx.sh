#!/bin/bash
# against_ucx.sh BUILD [ROUNDS]: one-way Send/Recv through the UCX plugin, in turns with ucx_perftest's tag_bw. Both use
# TCP on the loopback of a namespace of their own, as ucx_perftest listens on every interface. It prints medians.
set -euo pipefail
[[ ${IN_NAMESPACE:-} ]] || IN_NAMESPACE=1 exec unshare --map-root-user --net "$0" "$@"
PATH=$PATH:/usr/sbin ip link set lo up
here=$(dirname "$(readlink -f "$0")")
build=$(readlink -f "$1")
rounds=${2:-5}
export UCX_TLS=tcp UCX_NET_DEVICES=lo NCCL_NET=UCX NCCL_SHM_DISABLE=1 NCCL_SOCKET_IFNAME=lo

one_way=$build/one_way
[[ $one_way -nt $here/one_way.cc ]] || c++ -std=c++20 -O2 -I"$here/../sdk/include" "$here/one_way.cc" -o "$one_way" \
  -L"$build/lib" -lweft -Wl,-rpath,"$build/lib"

port=20000
# perftest BYTES COUNT: its last line has MiB/s over the whole run.
perftest() {
  ucx_perftest -p $port >/dev/null &
  until [[ $(PATH=$PATH:/usr/sbin ss -Hltn "sport = $port") ]]; do sleep 0.01; done
  ucx_perftest 127.0.0.1 -p $port -t tag_bw -s "$1" -n "$2" -w $(($2 / 8 + 1)) -f |
    awk '$1 == "Final:" || $1 ~ /^[0-9]+$/ { rate = $(NF - 2) } END { printf "%.2f\n", rate * 1048576 / 1e9 }'
  wait $!
}

median() { printf '%s\n' "$@" | sort -n | sed -n "$((($# + 1) / 2))p"; }

printf '%8s %12s %20s %8s\n' MiB 'Weft, GB/s' 'ucx_perftest, GB/s' ratio
for mebibytes in 1 4 16 64; do
  weft=() ucx=()
  for ((round = 0; round < rounds; ++round, ++port)); do
    weft+=("$("$build/bin/weft" run -n 2 "$one_way" $((mebibytes << 20)) $((1024 / mebibytes)) | grep -oE '[0-9]+\.[0-9]+$')")
    ucx+=("$(perftest $((mebibytes << 20)) $((1024 / mebibytes)))")
  done
  echo "$mebibytes $(median "${weft[@]}") $(median "${ucx[@]}")" |
    awk '{ printf "%8d %12.2f %20.2f %8.2f\n", $1, $2, $3, $2 / $3 }'
done
