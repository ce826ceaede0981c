#!/usr/bin/env bash
# Makes the table of docs/guide/performance.md: bench/table.sh SKIDLESS [SET...]
# Needs valgrind, qemu-user and DynamoRIO's drrun, besides what slowdown.py does.
set -euo pipefail

PATH=$(dirname "$(realpath "${1:?name the skidless to measure}")"):$PATH
shift
(($# > 0)) || set -- cpu large system startup loops
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
export XDG_CACHE_HOME=$work TRACE=$work/trace
count='skidless stat -o /dev/null --'
valgrind='valgrind -q --trace-children=yes'

# The first run of a prefix fills the cache, and the fastest counts.
for set in "$@"; do
  "$(dirname "${BASH_SOURCE[0]}")/slowdown.py" --set "$set" --timeout 40 --runs "$([[ $set == startup ]] && echo 20 || echo 3)" \
    "$count" \
    "env XDG_CACHE_HOME={tmp} $count" \
    "sh -c 'rm -rf \"\$TRACE\"; exec skidless record -o \"\$TRACE\" -- \"\$@\"' sh" \
    "sh -c 'exec skidless replay \"\$TRACE\"'" \
    --once "$(command -v drrun) -quiet --" \
    --once "$valgrind --tool=none" \
    --once "$valgrind --tool=cachegrind --cache-sim=no --cachegrind-out-file={tmp}/%p" \
    --once "$valgrind --tool=callgrind --callgrind-out-file={tmp}/%p" \
    --once "sh -c 'exec qemu-x86_64 \"\$(command -v \"\$0\")\" \"\$@\"'"
done
