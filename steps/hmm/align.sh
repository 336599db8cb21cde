#!/usr/bin/env bash
help_message="usage: steps/hmm/align.sh [--feature-transform none|cmvn]
    [--speaker-sample true|false] SHARDS LANG MODEL DIR
Aligns transcripts with any acoustic model's log-likelihoods, into DIR/ali.N. For a model that
needs fMLLR, use steps/gmm/align.sh."
argument_count=4
feature_transform=none
speaker_sample=false
. steps/hmm/common.sh
model=$3
. steps/hmm/log_likelihoods.sh

align_shard() {
  local shard=$1
  local graphs=$output_directory/graphs.$shard
  local alignments=$output_directory/ali.$shard
  compile_training_graphs "$shard" "$model"
  # Status 1 means that no segment aligned, which the caller reports.
  compute_log_likelihoods "$shard" |
    ignore_status_1 align-compiled-mapped --acoustic-scale=1 --beam=20 --retry-beam=80 \
      "$model/final.mdl" "ark:$graphs" ark,s,cs:- "ark,scp:$alignments,$alignments.scp"
  rm "$graphs"
}

main() {
  require_files "$shards"/{model_class,1/feats.scp,1/text.int} "$model"/{final.mdl,tree}
  mkdir -p "$output_directory"
  cp "$model/final.mdl" "$output_directory"
  run_sharded align align_shard
}

run_step main
