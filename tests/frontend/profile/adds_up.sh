#!/usr/bin/env bash
# adds_up.sh SKIDLESS COMMAND...: runs COMMAND with exact counts, in a cache so small that it is often
# emptied. Fails unless every cycle of the run's total is in some function.
set -euo pipefail

skidless=$1
shift
directory=$(mktemp -d)
trap 'rm -r "$directory"' EXIT
"$skidless" profile --exact -e cycles --code-cache 128K -o /dev/null --folded "$directory/stacks" -- "$@" 2>"$directory/table"

total=$(sed -n 's/^ \([0-9,]*\) cycles .*each one counted$/\1/p' "$directory/table" | tr -d ,)
sum=$(awk '!/\[unattributed\]|\[unknown\]/ { sum += $NF } END { printf "%.0f", sum }' "$directory/stacks")
if [[ $sum != "$total" ]]; then
  echo "the functions have $sum cycles of $total" >&2
  exit 1
fi
