#!/usr/bin/env bash
# Set up if needed, then time every stage and tool. Try --help.
set -euo pipefail
root=$(dirname "$(dirname "$(readlink -f "$0")")")
"$root/utils/setup.sh" benchmark
. "$root/path.sh"
PYTHONPATH=$root exec python -m benchmarks.main "$@"
