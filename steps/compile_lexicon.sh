#!/usr/bin/env bash
help_message="usage: steps/compile_lexicon.sh LANG DIR
Compiles DIR/L.txt and DIR/L_disambig.txt with LANG's symbol tables."
argument_count=2
. steps/common.sh
lang=$1
output_directory=$2

compile_text_fst() {
  local text_fst=$1
  fstcompile --isymbols="$lang/phones.txt" --osymbols="$lang/words.txt" "$text_fst"
}

compile_lexicons() {
  compile_text_fst "$output_directory/L.txt" |
    fstarcsort --sort_type=olabel >"$output_directory/L.fst"
  compile_text_fst "$output_directory/L_disambig.txt" |
    fstaddselfloops "$lang/phones/wdisambig_phones.int" "$lang/phones/wdisambig_words.int" |
    fstarcsort --sort_type=olabel >"$output_directory/L_disambig.fst"
}

main() {
  require_files "$lang"/{phones,words}.txt "$output_directory"/L{,_disambig}.txt
  run_job compile compile_lexicons
}

run_step main
