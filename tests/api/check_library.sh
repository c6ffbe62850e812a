#!/bin/bash
# check_library.sh LIBRARY NAMES HEADER...: the library exports just the functions that the headers declare.
# Those are Weft's own, RCCL's one in C++, and the ones in the file NAMES, each of which has an alias at its
# address. It needs no GPU, verbs or UCX library.
set -euo pipefail
library=$1
names=$(grep -v '^#' "$2" | tr ' ' '\n')
shift 2

dump=_Z12ncclCommDumpP8ncclCommRSt13unordered_mapINSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEES7_
dump+=St4hashIS7_ESt8equal_toIS7_ESaISt4pairIKS7_S7_EEE
declared=$(grep -hoP '^(?!typedef|__attribute__)\w[\w *]*[ *]\K(nccl|msccl|weft)\w+(?=\()' "$@" | sort)
aliases="p${names//$'\n'/$'\n'p}"
symbols=$(nm --dynamic --defined-only "$library")
diff --unified=0 --label listed --label declared <(sort <<<"$names") <(grep -v ^weft <<<"$declared")
diff --unified=0 --label declared --label exported <(printf '%s\n' "$declared" "$aliases" "$dump" | sort) \
  <(awk '{ print $3 }' <<<"$symbols" | sort)
awk '{ at[$3] = $1 } END { for (name in at) if (name ~ /^p/ && at[name] != at[substr(name, 2)]) exit 1 }' <<<"$symbols"

needed=$(ldd "$library")
if grep -E '^\s*lib(cuda|nvidia|amdhip|hip|hsa|roc|ibverbs|rdmacm|mlx|uc[mpst]\.)' <<<"$needed"; then
  echo "$library must not need the libraries above"
  exit 1
fi
