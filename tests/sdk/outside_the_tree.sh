#!/bin/bash
# outside_the_tree.sh SOURCE BUILD: installs Weft, moves the install, and uses it as a program's author and a
# plugin's author do. CC and CXX name the compilers.
set -euo pipefail
source=$1 build=$2
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
cd "$folder"
export CMAKE_BUILD_TYPE=None CXXFLAGS=-Werror

step() { echo "==> $*"; }
die() {
  echo "$*"
  exit 1
}

step "an install that has moved"
cmake --install "$build" --prefix "$folder/installed" >/dev/null
prefix="$folder/moved here"
mv installed "$prefix"
weft=$prefix/bin/weft
if grep -rlIF -e "$source" -e "$build" -e "$folder" "$prefix"; then die "these files hold a path that is gone"; fi
[[ -z $(find "$prefix" -lname '/*') ]] || die "a link leads out of the install"

mkdir program
cp "$source/sdk/examples/all_reduce.c" program
cat >program/CMakeLists.txt <<'END'
cmake_minimum_required(VERSION 3.22)
project(program LANGUAGES C)
find_package(Weft 0.1 REQUIRED)
add_executable(all_reduce all_reduce.c)
target_link_libraries(all_reduce PRIVATE Weft::weft)
END

for tree in "$prefix" "$build"; do
  step "find_package and pkg-config, from $tree"
  rm -rf program/build
  cmake -S program -B program/build -DCMAKE_PREFIX_PATH="$tree"
  cmake --build program/build
  "$tree/bin/weft" run -n 2 program/build/all_reduce

  export PKG_CONFIG_PATH=$tree/lib/pkgconfig
  pkg-config --cflags --libs weft | xargs "$CC" program/all_reduce.c -o by_pkg_config
  LD_LIBRARY_PATH=$tree/lib "$tree/bin/weft" run -n 2 ./by_pkg_config
  pkg-config --cflags weft-sdk | xargs "$CC" -fsyntax-only -include weft/abi/net.h -x c /dev/null
done

step "a program that brings its own NCCL or RCCL"
mkdir theirs
cat >opens.c <<'END'
#include <dlfcn.h>
int main(int argc, char** argv) {
  int version = 0, (*get_version)(int*) = (int (*)(int*))dlsym(dlopen(argv[argc - 1], RTLD_NOW), "ncclGetVersion");
  return get_version(&version) != 0 || version < 23007;
}
END
"$CC" opens.c -o opens -ldl
for tree in "$prefix" "$build"; do
  home=$tree/lib/weft/drop-in
  diff <(nm -D --defined-only -j "$tree/lib/libweft.so" | grep -v ^weft) \
    <(nm -D --defined-only -j "$home/lib/libnccl.so.2" | grep ccl)
  for names in nccl:2:nccl.h rccl:1:rccl/rccl.h; do
    IFS=: read -r name version header <<<"$names"
    library=lib$name.so.$version
    "$CC" program/all_reduce.c -include "$header" -I"$home/include" -L"$home/lib" -l"$name" -o linked \
      -Wl,--disable-new-dtags,-rpath,"$PWD/theirs"
    [[ $(readelf -d linked) == *"[$library]"* ]] || die "the program does not ask for $library"
    LD_LIBRARY_PATH=$home/lib "$tree/bin/weft" run -n 2 ./linked
    LD_LIBRARY_PATH=$home/lib ./opens "$library"
    "$tree/bin/weft" run -n 2 --drop-in ./linked
    "$tree/bin/weft" run -n 1 --drop-in ./opens "$library"
    [[ $tree != *' '* ]] || continue
    "$CC" -shared -x c /dev/null -Wl,-soname,"$library" -o "theirs/$library"
    if "$tree/bin/weft" run -n 1 ./linked 2>/dev/null; then die "it got Weft unasked"; fi
    "$tree/bin/weft" run -n 2 --drop-in ./linked
  done
done

for kind in net tuner profiler env; do
  step "from nothing to a tested $kind plugin"
  name=my-$kind
  "$weft" new $kind $name
  cmake -S $name -B $name/build
  cmake --build $name/build --target check
  exports=$(nm --dynamic --defined-only --format=just-symbols "$name/build/libnccl-$kind-$name.so")
  if grep -vE '^(nccl|weft)' <<<"$exports"; then die "the plugin exports more than its tables"; fi

  step "a checked job through it, by its short name"
  cmake --install $name/build --prefix "$prefix"
  env "NCCL_${kind^^}_PLUGIN=$name" NCCL_SHM_DISABLE=1 NCCL_DEBUG=INFO NCCL_DEBUG_SUBSYS=ALL \
    "$weft" bench all_reduce --ranks 3 -e 1M -f 64 -n 2 -w 0 >log 2>&1 || die "$(cat log)"
  grep -qE "using .*/libnccl-$kind-$name.so" log || die "the job did not use the plugin: $(cat log)"

  step "its guide quotes the template"
  guide=$(<"$source/docs/plugins/$kind.md") template=$(<"$source/sdk/templates/$kind/plugin.cc")
  [[ $guide == *$'```cpp\n'* ]] || die "$kind.md shows no code"
  while [[ $guide == *$'```cpp\n'* ]]; do
    guide=${guide#*$'```cpp\n'}
    block=${guide%%$'\n```'*}
    [[ $template == *"$block"* ]] || die "$kind.md has code that the template lacks: $block"
  done
done
