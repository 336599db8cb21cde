#!/usr/bin/env bash
help_message="usage: steps/hmm/lattices_to_ctm.sh [--lm-weight X] [--word-penalty X]
    [--frame-shift SECONDS] [--subwords true|false] LATTICES LANG MODEL DIR
Minimum Bayes risk decoding of LATTICES/lat.N into DIR/ctm.N: word ids, times and posteriors."
argument_count=4
lm_weight=14
word_penalty=0
frame_shift=0.01
subwords=false
. steps/common.sh
lattices=$1
lang=$2
model=$3
output_directory=$4

write_ctm() {
  local shard=$1
  # lattice-align-words exits 1 when most lattices end inside a word, but still writes them all.
  lattice-scale --inv-acoustic-scale="$lm_weight" "ark:$lattices/lat.$shard" ark:- |
    lattice-add-penalty --word-ins-penalty="$word_penalty" ark:- ark:- |
    lattice-prune --beam=5 ark:- ark:- |
    ignore_status_1 align_words "$subwords" "$lang" "$model/final.mdl" |
    lattice-to-ctm-conf --confidence-digits=4 --frame-shift="$frame_shift" ark:- \
      "$output_directory/ctm.$shard"
}

main() {
  require_files "$lattices/lat.1" "$model/final.mdl"
  set_shard_count "$lattices"/lat.*
  run_sharded ctm write_ctm
}

run_step main
