#!/bin/bash
# reference.sh check|write WEFT PAGE: the table that ends the page is the one that the declarations give.
set -euo pipefail
page=$(sed '/^| Name | Default |/,$d' "$3" && "$2" config --markdown)
if [[ $1 == write ]]; then
  echo "$page" >"$3"
elif ! diff --unified=0 "$3" - <<<"$page"; then
  echo "$3 is out of date: build the target settings_page"
  exit 1
fi
