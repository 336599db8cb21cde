#!/usr/bin/env bash
# Check our files against the real Lhotse, Hugging Face datasets and Label Studio. These take
# about 2 GB, in environments under .interop (or $PYHARDMINE_INTEROP), and need chromium on PATH
# and FFmpeg's libraries. Label Studio listens on loopback only. Arguments go to pytest.
set -euo pipefail
cd "$(dirname "$(readlink -f "$0")")/../.."
utils/setup.sh test
. ./path.sh
export PYHARDMINE_INTEROP=${PYHARDMINE_INTEROP:-$PWD/.interop}

# create_environment NAME PYTHON REQUIREMENT...
create_environment() {
  local environment=$PYHARDMINE_INTEROP/$1 interpreter=$2
  shift 2
  if ! cmp -s .venv/.ready "$environment/.ready"; then
    # With pip, since uv would not count the packages that a .pth file adds as installed.
    uv venv --quiet --clear --seed --no-project --python "$interpreter" "$environment"
    # Lhotse and datasets import torch, and can share the recipe's.
    [[ $1 == studio ]] || python -c 'import site; print(site.getsitepackages()[0])' \
      >"$(echo "$environment"/lib/*/site-packages)/recipe.pth"
    "$environment/bin/pip" install --quiet --no-compile "$@"
    cp .venv/.ready "$environment/.ready"
  fi
}
# Lhotse imports urllib3 without requiring it.
create_environment lhotse .venv/bin/python lhotse urllib3
create_environment datasets .venv/bin/python "datasets[audio]"
# Label Studio does not run on Python 3.14; uv finds or downloads 3.13.
create_environment studio 3.13 label-studio
tests/run.sh tests/test_interop.py "$@"
