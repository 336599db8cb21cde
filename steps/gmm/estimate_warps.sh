#!/usr/bin/env bash
help_message="usage: steps/gmm/estimate_warps.sh [--fit-sample-rate HZ] SHARDS LANG MODEL DIR
Estimates each speaker's VTLN warp with MODEL/vtln.json, and writes SHARDS/N/warps, which the
other steps apply. With --fit-sample-rate, it first fits MODEL/vtln.json at that rate."
argument_count=4
fit_sample_rate=0
. steps/gmm/common.sh
model=$3

fit_warp_model() {
  local shard
  for ((shard = 1; shard <= shard_count; shard++)); do
    apply_cmvn "$shard" sample "${cmvn_options[@]}"
  done | python3 -m pyhardmine.features.vtln fit "$fit_sample_rate" "$model/vtln.json"
}

estimate_warps() {
  local shard=$1
  apply_cmvn "$shard" sample "${cmvn_options[@]}" |
    python3 -m pyhardmine.features.vtln apply "$model/vtln.json" >"$shards/$shard/warps"
}

main() {
  require_files "$shards/1/sample.scp"
  if ((fit_sample_rate > 0)); then
    run_job fit fit_warp_model
  fi
  run_sharded warp estimate_warps
}

run_step main
