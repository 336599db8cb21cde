#!/usr/bin/env bash
help_message="usage: steps/compile_rescoring_lm.sh LANG DIR
Renormalizes DIR/extended.arpa into DIR/G.carpa."
argument_count=2
. steps/common.sh
lang=$1
output_directory=$2

get_word_id() {
  awk -v word="$1" '$1 == word { print $2 }' "$lang/words.txt"
}

# Replace the words of the ARPA model on stdin with their ids.
convert_words_to_ids() {
  awk 'NR == FNR { id[$1] = $2; next }
    /^\\[0-9]-grams:/ { order = substr($1, 2, 1) }
    order && NF > 1 { for (field = 2; field <= order + 1; field++) $field = id[$field] }
    { print }' "$lang/words.txt" -
}

compile_const_arpa() {
  local start_id end_id
  start_id=$(get_word_id '<s>')
  end_id=$(get_word_id '</s>')
  ngramread --ARPA --renormalize_arpa "$output_directory/extended.arpa" |
    ngramprint --ARPA |
    convert_words_to_ids |
    arpa-to-const-arpa --bos-symbol="$start_id" --eos-symbol="$end_id" - \
      "$output_directory/G.carpa"
}

main() {
  require_files "$lang/words.txt" "$output_directory/extended.arpa"
  run_job compile_rescoring compile_const_arpa
}

run_step main
