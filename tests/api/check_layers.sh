#!/bin/bash
# check_layers.sh ROOT: a folder of core/ includes only those below it, and a plugin includes none of them.
set -euo pipefail
cd "$1"
layers=(base plugin schedule bootstrap link host gpu comm api)
status=0

# forbid FOLDER LAYER...
forbid() {
  local folder=$1 names
  shift
  names=$(IFS='|' && echo "$*")
  if grep -rnE "^\s*#\s*include\s*[\"<](\.\./)*(core/|($names)/)" "$folder"; then
    echo "$folder must not include the headers above"
    status=1
  fi
}

for folder in core/*/; do
  if [[ " ${layers[*]} " != *" $(basename "$folder") "* ]]; then
    echo "$folder has no place among the layers"
    status=1
  fi
done
for i in "${!layers[@]}"; do forbid "core/${layers[i]}" core "${layers[@]:i+1}"; done
for folder in *-plugins; do forbid "$folder" "${layers[@]}"; done
exit $status
