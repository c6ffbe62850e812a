#!/bin/bash
# hostile.sh COMMAND...: runs it for a caller whose environment and files hold settings that would fail any job.
set -euo pipefail
HOME=$(mktemp -d)
trap 'rm -rf "$HOME"' EXIT

hostile=({NCCL,RCCL}_{{ENV,NET,TUNER,PROFILER}_PLUGIN,NET,ALGO,PROTO,COMM_ID,SOCKET_IFNAME}"=absent"
  NCCL_DEBUG=TRACE NCCL_COMM_BLOCKING=0 NCCL_SHM_DISABLE=1 NCCL_MAX_CTAS=1 WEFT_DEVICE=cuda WEFT_CHECK=off
  WEFT_JOB_SECRET=theirs "WEFT_SYSTEM_CONF_DIR=$HOME")
printf '%s\n' "${hostile[@]}" | tee "$HOME"/{,.}{nccl,rccl}.conf >/dev/null
env "${hostile[@]}" "$@"
