#!/usr/bin/env bash
help_message="usage: steps/hmm/alignments_to_ctm.sh [--frame-shift SECONDS] [--subwords true|false]
    SHARDS LANG ALIGNMENTS DIR
Writes DIR/ctm.N, with the times of the word ids, from the output of an align.sh."
argument_count=4
frame_shift=0.01
subwords=false
. steps/hmm/common.sh
alignments=$3

write_ctm() {
  local shard=$1
  local ctm=$output_directory/ctm.$shard
  : >"$ctm"
  if [[ -s $alignments/ali.$shard ]]; then
    linear-to-nbest "ark:$alignments/ali.$shard" "ark:$shards/$shard/text.int" '' '' ark:- |
      align_words "$subwords" "$lang" "$alignments/final.mdl" |
      nbest-to-ctm --frame-shift="$frame_shift" ark:- "$ctm"
  fi
}

main() {
  require_files "$alignments"/{final.mdl,ali.1}
  run_sharded ctm write_ctm
}

run_step main
