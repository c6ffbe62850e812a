#!/bin/busybox sh
# shellcheck shell=dash
# The guest's first process. The host's files appear under an overlay, so writes stay in the guest's memory.
set -e
trap 'poweroff -f' EXIT
/bin/busybox --install -s /bin
mkdir -p /dev /host /changes /root
mount -t devtmpfs dev /dev
for module in /modules/*; do insmod "$module"; done

mount -t 9p -o trans=virtio,version=9p2000.L,ro,cache=loose,msize=512000 host /host
mount -t tmpfs changes /changes
mkdir /changes/upper /changes/work
mount -t overlay -o lowerdir=/host,upperdir=/changes/upper,workdir=/changes/work root /root
mount -t proc proc /root/proc
mount -t sysfs sys /root/sys
mount -t devtmpfs dev /root/dev
mkdir /dev/shm /dev/pts
mount -t tmpfs shm /root/dev/shm
mount -t devpts pts /root/dev/pts
ln -s /proc/self/fd /dev/fd
for stream in 0:stdin 1:stdout 2:stderr; do ln -s "fd/${stream%:*}" "/dev/${stream#*:}"; done

# libibverbs would load every vendor's provider into every process.
find /root/etc/libibverbs.d -name '*.driver' ! -name rxe.driver -exec rm {} +

# Two devices reach each other only over a veth pair, and only if the kernel takes its own addresses from a wire.
for scope in all default; do
  echo 1 >/root/proc/sys/net/ipv4/conf/$scope/accept_local
  echo 0 >/root/proc/sys/net/ipv4/conf/$scope/rp_filter
done
chroot /root /bin/sh -ec 'PATH=/usr/sbin:/usr/bin:/sbin:/bin
  ip -batch - <<END
link set lo up
link add wire0 type veth peer name wire1
address add 192.0.2.1/24 dev wire0
address add 192.0.2.2/24 dev wire1
link set wire0 up
link set wire1 up
END
  rdma link add rxe0 type rxe netdev wire0
  rdma link add rxe1 type rxe netdev wire1'

cp /command /root/dev/command
stty -F /dev/ttyS1 raw
{
  status=0
  chroot /root /bin/bash /dev/command </dev/null 2>&1 || status=$?
  echo "the command ended with status $status" >/dev/console
} | cat >/dev/ttyS1
