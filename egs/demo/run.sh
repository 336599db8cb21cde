#!/usr/bin/env bash
set -euo pipefail
script_directory=$(dirname "$(readlink -f "$0")")
root=$(dirname "$(dirname "$script_directory")")
help_message="usage: egs/demo/run.sh [OPTION...]
Runs the recipe on Asterisk's English prompts; with --preset tiny, on four minutes of them.
"
. "$root/utils/run_options.sh"
((stage == 0)) || exec "$root/run.sh" "${all_options[@]}"

data=$work_dir/data/local/demo
if [[ $preset == tiny ]]; then
  pyhardmine prepare-demo --slice -- "$root/downloads" "$data"
  export PYHARDMINE_CORPUS_CONFIG=$script_directory/slice.yaml
else
  pyhardmine prepare-demo -- "$root/downloads" "$data"
  export PYHARDMINE_CORPUS_CONFIG=$script_directory/corpus.yaml
fi

# A pretrained model has no use for language-model text.
lm_options=()
if [[ -z $hf_model && $preset != hf ]]; then
  lm_options=(--lm-text "$data/lm.txt")
fi
exec "$root/run.sh" --labeled "$data/labeled" --pool "$data/pool" --dev "$data/dev" \
  --test "$data/test" "${lm_options[@]}" "${all_options[@]}"
