#!/bin/bash
# own_settings.sh COMMAND...: runs it without the caller's settings, as main.cc does for a GoogleTest program.
unset "${!NCCL_@}" "${!RCCL_@}" "${!WEFT_@}"
NCCL_SOCKET_IFNAME=lo NCCL_IB_DISABLE=1 UCX_NET_DEVICES=lo \
  NCCL_CONF_FILE=/dev/null WEFT_SYSTEM_CONF_DIR=/nonexistent exec "$@"
