#!/usr/bin/env bash
help_message="usage: steps/gmm/train_mono.sh [--gaussians N] [--iterations N] SHARDS LANG DIR
Trains monophones on delta features, from a flat start."
argument_count=3
gaussians=1000
iterations=24
. steps/gmm/common.sh

alignment_beam=6

# initialize_model TREE: write TREE and DIR/final.mdl, with the mean and variance of 20 segments.
initialize_model() {
  local tree_file=$1
  local features=ark:$output_directory/feats.1
  subset-feats --n=20 "$features" ark:- |
    gmm-init-mono --shared-phones="$lang/phones/sets.int" --train-feats=ark:- "$lang/topo" \
      "$(feat-to-dim --print-args=false "$features" -)" "$output_directory/final.mdl" "$tree_file"
}

# Accumulate statistics from alignments that give every state an equal duration.
run_flat_start() {
  local shard=$1
  compile_training_graphs "$shard" "$output_directory"
  align-equal-compiled "ark:$output_directory/graphs.$shard" "ark:$output_directory/feats.$shard" \
    "ark:$output_directory/ali.$shard"
  update_posteriors "$shard"
  accumulate_statistics "$shard"
}

run_expectation_step() {
  local shard=$1
  local iteration=$2
  if ((iteration <= iterations / 4 || iteration % 2 == 0)); then
    realign_shard "$shard" "$alignment_beam"
  fi
  accumulate_statistics "$shard"
}

main() {
  local iteration
  require_files "$shards"/1/{feats.scp,text.int} "$lang/L.fst"
  run_sharded features cache_delta_features
  run_locally init initialize_model "$output_directory/tree"
  run_em_iteration 0 run_flat_start
  for ((iteration = 1; iteration <= iterations; iteration++)); do
    run_em_iteration "$iteration" run_expectation_step "$iteration"
  done
}

run_step main
