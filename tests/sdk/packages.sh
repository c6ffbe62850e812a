#!/bin/bash
# packages.sh SOURCE BUILD: makes the packages in BUILD. Then it runs a checked all-reduce from each, and from a
# project that fetches SOURCE's last commit, outside the checkout and with an empty environment.
set -euo pipefail
source=$1 build=$2
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
cd "$folder"

step() { echo "==> $*"; }
die() {
  echo "$*"
  exit 1
}
clean() { env -i PATH=/usr/bin:/bin HOME="$folder" NCCL_SOCKET_IFNAME=lo "$@"; }

# try PREFIX: the command with its plugins, and a program that is built against the install.
try() {
  echo allreduce,0,1G,ring,simple,-1,-1,-1 >nccl_tuner.conf
  clean NCCL_SHM_DISABLE=1 NCCL_TUNER_PLUGIN=table "$1/bin/weft" bench all_reduce --ranks 2 -e 1M -f 64 -n 2
  clean cc "$source/sdk/examples/all_reduce.c" -I"$1/lib/weft/drop-in/include" -L"$1/lib/weft/drop-in/lib" -lnccl
  clean "$1/bin/weft" run -n 3 --drop-in ./a.out
}

step cpack
cpack --config "$build/CPackConfig.cmake" -B made
cp made/weft-*.tar.gz made/weft_*.deb "$build"

step "the tarball"
tar xf made/weft-*.tar.gz
try "$folder"/weft-*

step "the Debian package, in a root of its own"
apt-get --simulate --quiet install ./made/weft_*.deb
[[ $(dpkg-deb --field made/weft_*.deb Depends) == *libhwloc* ]] || die "it does not say what it depends on"
mkdir -p root/var/lib/dpkg
dpkg=(env PATH="$PATH:/usr/sbin:/sbin" dpkg --root="$folder/root" --log=/dev/null --force-not-root --force-depends)
"${dpkg[@]}" --install made/weft_*.deb 2>log || die "$(cat log)"
[[ $(cd root && find usr ! -type d -printf '%p %l') == 'usr/bin/weft /opt/weft/bin/weft' ]] ||
  die "it must put a link to the command in /usr, and nothing else"
try "$folder/root/opt/weft"
"${dpkg[@]}" --purge weft
[[ ! -e root/opt/weft ]] || die "it leaves files behind"

step FetchContent
mkdir program
cp "$source/sdk/examples/all_reduce.c" program
sed s/@NAME@/mine/ "$source/sdk/templates/tuner/plugin.cc" >program/plugin.cc
cat >program/CMakeLists.txt <<END
cmake_minimum_required(VERSION 3.22)
project(program LANGUAGES C CXX)
include(FetchContent)
FetchContent_Declare(Weft GIT_REPOSITORY "$source" GIT_TAG $(git -C "$source" rev-parse HEAD))
FetchContent_MakeAvailable(Weft)
add_executable(all_reduce all_reduce.c)
target_link_libraries(all_reduce PRIVATE Weft::weft)
weft_add_plugin(nccl-tuner-mine plugin.cc)
add_custom_target(job COMMAND env -i NCCL_SOCKET_IFNAME=lo NCCL_SHM_DISABLE=1 NCCL_TUNER_PLUGIN=$<TARGET_FILE:nccl-tuner-mine>
                              $<TARGET_FILE:Weft::cli> run -n 3 $<TARGET_FILE:all_reduce>)
END
cmake -S program -B program/build --log-level=WARNING -DWEFT_GPU_MODULES=OFF
cmake --build program/build --target job
step "All work. The packages are in $build"
