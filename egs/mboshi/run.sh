#!/usr/bin/env bash
set -euo pipefail
script_directory=$(dirname "$(readlink -f "$0")")
root=$(dirname "$(dirname "$script_directory")")
help_message="usage: egs/mboshi/run.sh --corpus DIR [OPTION...]

  --corpus DIR        holds full_corpus_newsplit/, or will: git fetches it (0.6 GB unpacked)

The authors offer the corpus for research, without a licence text. Do not redistribute it.
"
corpus=''
. "$root/utils/run_options.sh"
remove_options --corpus
((stage == 0)) || exec "$root/run.sh" "${forwarded_options[@]}"

[[ -n $corpus ]] || exit_with_usage "--corpus DIR is required; try --help"
data=$work_dir/data/local/mboshi
pyhardmine prepare-mboshi -- "$corpus" "$data"
export PYHARDMINE_CORPUS_CONFIG=$script_directory/corpus.yaml
exec "$root/run.sh" --labeled "$data/labeled" --pool "$data/pool" --dev "$data/dev" \
  --test "$data/test" "${forwarded_options[@]}"
