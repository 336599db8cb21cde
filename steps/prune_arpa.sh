#!/usr/bin/env bash
help_message="usage: steps/prune_arpa.sh [--max-ngrams N] DIR
Renormalizes and prunes DIR/extended.arpa into DIR/lm.arpa."
argument_count=1
max_ngrams=1000000
. steps/common.sh
output_directory=$1

prune_ngrams() {
  ngramread --ARPA --renormalize_arpa "$output_directory/extended.arpa" |
    ngramshrink --method=relative_entropy --target_number_of_ngrams="$max_ngrams" |
    ngramprint --ARPA >"$output_directory/lm.arpa"
}

main() {
  require_files "$output_directory/extended.arpa"
  run_job prune prune_ngrams
}

run_step main
