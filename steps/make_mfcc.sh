#!/usr/bin/env bash
help_message="usage: steps/make_mfcc.sh [--sample-rate HZ] SHARDS DIR
Writes DIR/mfcc.N.{ark,scp} for each data directory SHARDS/N, and DIR/cmvn.{ark,scp} for
the speakers in SHARDS/spk2utt."
argument_count=2
sample_rate=16000
. steps/common.sh
shards=$1
output_directory=$2

compute_mfcc() {
  local shard=$1
  local output_stem=$output_directory/mfcc.$shard
  python3 -m pyhardmine.data.waveforms "$shards/$shard" "$sample_rate" |
    compute-mfcc-feats --config=conf/mfcc.conf --sample-frequency="$sample_rate" ark:- ark:- |
    copy-feats --compress=true --write-num-frames="ark,t:$output_directory/frames.$shard" ark:- \
      "ark,scp:$output_stem.ark,$output_stem.scp"
}

compute_cmvn_statistics() {
  compute-cmvn-stats --spk2utt="ark:$shards/spk2utt" "scp:$output_directory/feats.scp" \
    "ark,scp:$output_directory/cmvn.ark,$output_directory/cmvn.scp"
}

main() {
  require_files "$shards"/{1/wav.scp,spk2utt} conf/mfcc.conf
  set_shard_count "$shards"/[0-9]*
  run_sharded mfcc compute_mfcc
  sort "$output_directory"/mfcc.*.scp >"$output_directory/feats.scp"
  run_job cmvn compute_cmvn_statistics
}

run_step main
