#!/bin/bash
# check_library.sh LIBRARY HEADER...: the library exports just the functions that the headers declare, and
# needs no GPU, verbs or UCX library.
set -euo pipefail
library=$1
shift

declared=$(grep -hoP '^(?!typedef)\w[\w *]*[ *]\K(nccl|weft)\w+(?=\()' "$@" | sort)
exported=$(nm --dynamic --defined-only --format=just-symbols "$library" | sort)
diff --unified=0 --label declared --label exported <(echo "$declared") <(echo "$exported")

needed=$(ldd "$library")
if grep -E '^\s*lib(cuda|nvidia|amdhip|hip|hsa|roc|ibverbs|rdmacm|mlx|uc[mpst]\.)' <<<"$needed"; then
  echo "$library must not need the libraries above"
  exit 1
fi
