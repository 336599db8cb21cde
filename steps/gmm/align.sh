#!/usr/bin/env bash
help_message="usage: steps/gmm/align.sh SHARDS LANG MODEL DIR
Aligns transcripts with a speaker-adapted GMM, in two passes. DIR can be the SOURCE of
train_sat.sh."
argument_count=4
. steps/gmm/common.sh
model=$3

align_shard() {
  local shard=$1
  local features=$output_directory/feats.$shard
  compile_training_graphs "$shard" "$model"
  cache_lda_features "$shard" "$model"
  # Status 1 means that no segment aligned, which the caller reports.
  ignore_status_1 align_features "$shard" "$model/final.alimdl" "$features"
  if [[ -s $output_directory/ali.$shard ]]; then
    read_weighted_posteriors "$shard" "$output_directory" |
      estimate_initial_fmllr "$shard" "$model" "$features"
    apply_fmllr "$shard" "$output_directory/fmllr.$shard" <"$features" |
      ignore_status_1 align_features "$shard" "$model/final.mdl" -
  fi
  rm "$output_directory/graphs.$shard"
}

main() {
  require_files "$shards"/1/{feats.scp,text.int} "$model"/{final.mdl,final.alimdl,final.mat,tree}
  mkdir -p "$output_directory"
  cp "$model"/final.{mdl,mat} "$output_directory"
  run_sharded align align_shard
}

run_step main
