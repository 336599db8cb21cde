#!/usr/bin/env bash
help_message="usage: steps/compile_arpa.sh LANG DIR
Compiles DIR/lm.arpa into DIR/G.fst with its probabilities unchanged, and compresses it."
argument_count=2
. steps/common.sh
lang=$1
output_directory=$2

compile_grammar() {
  # arpa2fst drops n-grams with a word that its table lacks, which keeps <unk> out of hypotheses.
  awk 'NR == FNR { oov = $1; next } $1 != oov' "$lang/oov.txt" "$lang/words.txt" \
    >"$output_directory/words.txt"
  arpa2fst --disambig-symbol='#0' --read-symbol-table="$output_directory/words.txt" \
    --max-arpa-warnings=0 "$output_directory/lm.arpa" "$output_directory/G.fst"
  gzip -f -n -1 "$output_directory/lm.arpa"
}

main() {
  require_files "$lang"/{words,oov}.txt "$output_directory/lm.arpa"
  run_job compile compile_grammar
}

run_step main
