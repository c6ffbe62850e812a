#!/bin/bash
# prepare.sh FOLDER: puts the distribution's kernel there, with the modules that the guest needs. The packages are
# only unpacked, so the host's /boot stays as it is.
set -euo pipefail
PATH=$PATH:/usr/sbin:/sbin
folder=$1
# rxe asks for crc32_generic only at run time.
modules=(virtio_pci 9pnet_virtio 9p overlay dummy veth crc32_generic ib_uverbs rdma_ucm rdma_rxe)

mkdir -p "$folder"
exec {lock}<"$folder"
flock "$lock"
[[ ! -f $folder/kernel ]] || exit 0

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mapfile -t packages < <(apt-cache depends --recurse --important linux-image-amd64 linux-image-generic 2>/dev/null |
  grep -E '^linux-(image|modules|modules-extra)-[0-9]' | sort -u)
if ((${#packages[@]} == 0)); then
  echo "apt knows no kernel for the guest. Run apt-get update, or name an RDMA device in TEST_RDMA_DEVICE." >&2
  exit 1
fi
echo "Unpacking ${packages[*]} into $folder" >&2
(cd "$work" && apt-get -qq -o APT::Sandbox::User="$(id -un)" download "${packages[@]}")
for package in "$work"/*.deb; do dpkg-deb --extract "$package" "$work/root"; done
[[ -d $work/root/lib ]] || ln -s usr/lib "$work/root/lib"
kernel=$(find "$work/root/boot" -name 'vmlinuz-*' | sort -V | tail -1)
version=${kernel##*/vmlinuz-}
depmod --basedir "$work/root" "$version"

# Numbered in the order in which they load.
rm -rf "$folder/modules"
mkdir "$folder/modules"
number=10
modprobe --dirname "$work/root" --set-version "$version" --config /dev/null --show-depends --all "${modules[@]}" |
  awk '$1 == "insmod" && !seen[$2]++ { print $2 }' | while read -r module; do
  case $module in
    *.xz) xz --decompress --stdout "$module" ;;
    *.zst) zstd --decompress --stdout "$module" ;;
    *) cat "$module" ;;
  esac >"$folder/modules/$((number++))-$(basename "${module%.ko*}").ko"
done
mv "$kernel" "$folder/kernel"
