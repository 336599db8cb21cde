#!/usr/bin/env bash
help_message="usage: steps/gmm/train_deltas.sh [--states N] [--gaussians N] [--iterations N]
    SHARDS LANG SOURCE DIR
Trains triphones on delta features, from SOURCE's alignments of the same shards."
argument_count=4
states=600
gaussians=4000
iterations=16
. steps/gmm/common.sh
source_directory=$3

run_expectation_step() {
  local shard=$1
  local iteration=$2
  if is_scheduled_iteration "$iteration" 1 2 4; then
    realign_shard "$shard"
  fi
  accumulate_statistics "$shard"
}

main() {
  local iteration
  require_files "$source_directory"/{final.mdl,ali.1}
  run_sharded features cache_delta_features
  initialize_triphones "$source_directory" "$states"
  for ((iteration = 1; iteration <= iterations; iteration++)); do
    run_em_iteration "$iteration" run_expectation_step "$iteration"
  done
}

run_step main
