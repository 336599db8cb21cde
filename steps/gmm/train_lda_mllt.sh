#!/usr/bin/env bash
help_message="usage: steps/gmm/train_lda_mllt.sh [--states N] [--gaussians N] [--iterations N]
    SHARDS LANG SOURCE DIR
Trains triphones on spliced features under an LDA+MLLT projection, DIR/final.mat."
argument_count=4
states=700
gaussians=5000
iterations=16
. steps/gmm/common.sh
source_directory=$3

accumulate_lda_statistics() {
  local shard=$1
  local posteriors=$output_directory/post.$shard
  read_weighted_posteriors "$shard" "$source_directory" |
    remove_silence_posteriors "$source_directory/final.mdl" >"$posteriors"
  read_cepstra "$shard" feats |
    splice_frames |
    acc-lda "$source_directory/final.mdl" ark:- "ark,s,cs:$posteriors" \
      "$output_directory/lda.$shard"
}

accumulate_mllt_statistics() {
  local shard=$1
  remove_silence_posteriors "$output_directory/final.mdl" <"$output_directory/post.$shard" |
    gmm-acc-mllt --rand-prune=4.0 "$output_directory/final.mdl" \
      "ark:$output_directory/feats.$shard" ark,s,cs:- "$output_directory/mllt.$shard"
}

estimate_lda() {
  local output_file=$1
  est-lda --dim=40 "$output_file" "$output_directory"/lda.*
}

estimate_mllt() {
  local output_file=$1
  est-mllt "$output_file" "$output_directory"/mllt.*
}

is_mllt_iteration() {
  local iteration=$1
  ((iteration % 2 == 0 && iteration <= iterations / 2))
}

# Estimate a rotation, and apply it to both the model and the projection.
update_mllt() {
  local iteration=$1
  local rotation=$output_directory/rotation
  local model_file=$output_directory/final.mdl
  local projection=$output_directory/final.mat
  run_sharded "mllt.$iteration" accumulate_mllt_statistics
  run_locally mllt estimate_mllt "$rotation"
  run_locally mllt gmm-transform-means "$rotation" "$model_file" "$model_file"
  run_locally mllt compose-transforms "$rotation" "$projection" "$projection"
}

run_expectation_step() {
  local shard=$1
  local iteration=$2
  if is_mllt_iteration "$iteration"; then
    cache_lda_features "$shard" "$output_directory"
  fi
  if is_scheduled_iteration "$iteration" 2 4; then
    realign_shard "$shard"
  fi
  accumulate_statistics "$shard"
}

main() {
  local iteration
  require_files "$source_directory"/{final.mdl,ali.1}
  run_sharded lda accumulate_lda_statistics
  run_locally lda estimate_lda "$output_directory/final.mat"
  run_sharded features cache_lda_features "$output_directory"
  initialize_triphones "$source_directory" "$states"
  for ((iteration = 1; iteration <= iterations; iteration++)); do
    if is_mllt_iteration "$iteration"; then
      update_mllt "$iteration"
    fi
    run_em_iteration "$iteration" run_expectation_step "$iteration"
  done
}

run_step main
