#!/bin/bash
# run.sh COMMAND...: runs it where there is an RDMA device, and exits with its status.
#
# That is a QEMU guest with the host's files, this working directory, and two soft-RoCE devices: rxe0 on wire0
# (192.0.2.1) and rxe1 on wire1 (192.0.2.2). Nothing leads out of it, and what it writes is lost. The command runs as
# root, with PATH, the caller's TEST_* variables, TEST_IN_GUEST=1 and TEST_RDMA_DEVICE=rxe0.
#
#   TEST_RDMA_DEVICE     A device of this machine, such as mlx5_0. The command then runs here, and no guest starts.
#   TEST_GUEST_FOLDER    Where the guest's kernel is kept; by default build/guest.
#   TEST_GUEST_SECONDS   When the guest is stopped; by default 900.
set -euo pipefail
[[ -z ${TEST_RDMA_DEVICE:-} ]] || exec "$@"

here=$(dirname "$(readlink -f "$0")")
folder=${TEST_GUEST_FOLDER:-$here/../../build/guest}
"$here/prepare.sh" "$folder"

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir -p "$work/root/bin"
cp "$(command -v busybox)" "$work/root/bin"
cp -r "$folder/modules" "$work/root"
cp "$here/init.sh" "$work/root/init"
{
  for name in PATH "${!TEST_@}"; do printf 'export %s=%q\n' "$name" "${!name}"; done
  printf 'export TEST_IN_GUEST=1 TEST_RDMA_DEVICE=rxe0\nulimit -l unlimited\ncd %q && exec' "$PWD"
  printf ' %q' "$@"
} >"$work/root/command"
(cd "$work/root" && find . | busybox cpio -o -H newc >../initramfs 2>/dev/null)

# With fixed addresses, QEMU translates a library's code once and not for each process.
timeout --foreground "${TEST_GUEST_SECONDS:-900}" qemu-system-x86_64 -nodefaults -no-reboot -display none \
  -accel tcg -cpu max,la57=off -smp 2 -m 2048 -nic none -kernel "$folder/kernel" -initrd "$work/initramfs" \
  -append 'console=ttyS0 quiet panic=-1 mitigations=off cryptomgr.notests init_on_alloc=0 no_timer_check norandmaps' \
  -virtfs local,path=/,mount_tag=host,security_model=none,readonly=on,multidevs=remap \
  -serial "file:$work/console" -serial stdio </dev/null || true

status=$(sed -n 's/.*the command ended with status \([0-9]*\).*/\1/p' "$work/console")
if [[ -z $status ]]; then
  echo "The guest stopped before the command ended. Its console said:" >&2
  tail -n 60 "$work/console" >&2
fi
exit "${status:-1}"
