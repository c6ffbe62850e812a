#!/bin/bash
# pip_routes.sh SOURCE PYTHON: installs SOURCE's last commit by each of pip's routes, into new environments that
# borrow PYTHON's PyTorch. Each must run checked all-reduces outside the checkout, with an empty environment.
set -euo pipefail
source=$1 python=$2
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
cd "$folder"
git clone --quiet "$source" checkout

PATH=$(dirname "$python"):$PATH # As when its environment is active.

# Paths within the sources are then the same on every route, so only the first compiles.
export TMPDIR=$folder SKBUILD_BUILD_DIR=build/pip CCACHE_BASEDIR=$folder CCACHE_NOHASHDIR=1
export CMAKE_CXX_COMPILER_LAUNCHER=ccache CCACHE_DIR=${CCACHE_DIR:-$source/build/ccache}

cat >job.py <<'END'
import os, torch, torch.distributed as dist
rank = int(os.environ["RANK"])
dist.init_process_group("weft", init_method=f"file://{os.getcwd()}/store", rank=rank, world_size=2)
dist.all_reduce(tensor := torch.full((1000,), rank + 1.0))
assert bool((tensor == 3).all())
dist.destroy_process_group()
END

clean() { env -i PATH="$folder/env/bin:/usr/bin:/bin" HOME="$folder" NCCL_SOCKET_IFNAME=lo "$@"; }
packages_of() { "$1" -c 'import sysconfig; print(sysconfig.get_path("platlib"))'; }

# try WHAT: the command with its plugins, a program that is built against the SDK, and the backend.
try() {
  echo "==> pip install $1"
  rm -rf env store mine
  "$python" -m venv --without-pip env
  local packages
  packages=$(packages_of env/bin/python)
  find "$(packages_of "$python")" -mindepth 1 -maxdepth 1 ! -name 'weft*' -exec ln -s -t "$packages" {} +
  env/bin/python -m pip install --quiet "$1"
  clean NCCL_SHM_DISABLE=1 weft bench all_reduce --ranks 2 -e 1M -f 64 -n 2
  clean cc checkout/sdk/examples/all_reduce.c -I"$packages/weft/include" -L"$packages/weft/lib" -lweft \
    -Wl,-rpath,"$packages/weft/lib"
  clean weft run -n 2 ./a.out
  clean weft new tuner mine >/dev/null
  clean NCCL_SHM_DISABLE=1 weft run -n 2 python job.py
}

try ./checkout
env/bin/python -m pip wheel --quiet --no-deps --wheel-dir wheels ./checkout
try wheels/weft-*.whl
try "git+file://$folder/checkout"
cp wheels/weft-*.whl "$source/build/release"
echo "==> All work. The wheel is in $source/build/release"
