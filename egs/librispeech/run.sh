#!/usr/bin/env bash
set -euo pipefail
script_directory=$(dirname "$(readlink -f "$0")")
root=$(dirname "$(dirname "$script_directory")")
help_message="usage: egs/librispeech/run.sh --corpus DIR [--lm weak|strong] [OPTION...]

  --corpus DIR        holds LibriSpeech/, or will: what is missing is downloaded (2.9 GB)
  --lm weak|strong    100,000 words of language-model text (the default), or 4.8 million
"
corpus=''
lm=weak
. "$root/utils/run_options.sh"
[[ $lm == weak || $lm == strong ]] || exit_with_usage "--lm takes weak or strong, not '$lm'"

remove_options --corpus --lm
((stage == 0)) || exec "$root/run.sh" "${forwarded_options[@]}"

[[ -n $corpus ]] || exit_with_usage "--corpus DIR is required; try --help"
data=$work_dir/data/local/librispeech
pyhardmine prepare-librispeech -- "$corpus" "$data"
{
  cat "$script_directory/corpus.yaml"
  echo "    This run's language model has the labeled transcripts and the ${lm} text."
  sed 's/^/    /' "$data/note.txt"
} >"$data/.corpus.yaml"
PYHARDMINE_CORPUS_CONFIG=$data/.corpus.yaml exec "$root/run.sh" \
  --labeled "$data/labeled" --pool "$data/pool" --dev "$data/dev" --test "$data/test" \
  --lm-text "$data/$lm.txt" --rank-text "$data/general.txt" "${forwarded_options[@]}"
