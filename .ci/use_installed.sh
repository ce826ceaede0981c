# shellcheck shell=bash
# What an ordinary user does with the skidless in PATH. .ci/install runs this in an empty home.
set -Eeuo pipefail
trap 'echo "failed: $BASH_COMMAND" >&2' ERR

main() {
  ((EUID != 0))
  [[ $(skidless --version) == 'skidless '[0-9]* ]]

  [[ $(skidless stat -e instructions -x, -o counts.csv -- sh -c 'echo counted | cat') == counted ]]
  grep --quiet '^[1-9][0-9]*,,instructions,' counts.csv

  skidless run -- skidless doctor --json >doctor.json
  grep --quiet '"pmu": *"present"' doctor.json

  skidless record -- sh -c 'od -An -N16 -tx1 /dev/urandom | cat' >recorded
  skidless replay >replayed
  [[ -s recorded ]]
  cmp recorded replayed
}

# This script comes on stdin, which the commands must not read.
main </dev/null
