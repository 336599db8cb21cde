#!/usr/bin/env bash
# Set up if needed, then run the tests. Arguments go to pytest: -m "not slow" skips training,
# and -m extended runs the longest tests, which are otherwise left out.
set -euo pipefail
cd "$(dirname "$(readlink -f "$0")")/.."
utils/setup.sh hf test
. ./path.sh
# Two tests share the cores, so idle threads must not spin.
export OPENBLAS_NUM_THREADS=1 OMP_WAIT_POLICY=PASSIVE
exec python -m pytest --numprocesses 2 --dist loadgroup -m "not extended" "$@"
