#!/usr/bin/env bash
set -euo pipefail
script_directory=$(dirname "$(readlink -f "$0")")
root=$(dirname "$(dirname "$script_directory")")
help_message="usage: egs/speechocean762/run.sh --corpus DIR [OPTION...]

  --corpus DIR        where speechocean762 (OpenSLR 101) is unpacked

The model is openai/whisper-tiny, unless --hf-model names another.
"
corpus=''
. "$root/utils/run_options.sh"
remove_options --corpus
((stage == 0)) || exec "$root/run.sh" "${forwarded_options[@]}"

[[ -n $corpus ]] || exit_with_usage "--corpus DIR is required; try --help"
data=$work_dir/data/local/speechocean762
pyhardmine prepare-speechocean762 -- "$corpus" "$data"
export PYHARDMINE_CORPUS_CONFIG=$script_directory/corpus.yaml
exec "$root/run.sh" --hf-model openai/whisper-tiny \
  --pool "$data/pool" --dev "$data/dev" --test "$data/test" "${forwarded_options[@]}"
