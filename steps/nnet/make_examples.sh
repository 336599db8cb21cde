#!/usr/bin/env bash
help_message="usage: steps/nnet/make_examples.sh SHARDS LANG ALIGNMENTS DIR
Writes the training frames, DIR/N.{human,automatic}, and DIR/outputs, the index of the network's
output for each transition id."
argument_count=4
. steps/hmm/common.sh
alignments=$3

map_transitions_to_outputs() {
  gmm-info "$alignments/final.mdl" |
    awk '/transition-ids/ { print $NF }' |
    xargs seq -s ' ' |
    sed 's/^/all /' |
    ali-to-pdf "$alignments/final.mdl" ark:- "ark,t:$output_directory/outputs"
}

write_examples() {
  local shard=$1
  apply_cmvn "$shard" feats --norm-vars=true |
    python3 -m pyhardmine.acoustic.nnet.examples "$shards/$shard" "$alignments/ali.$shard" \
      "$output_directory/$shard"
}

main() {
  require_files "$shards"/1/{feats.scp,weights,human} "$alignments"/{final.mdl,ali.1}
  run_job outputs map_transitions_to_outputs
  run_sharded examples write_examples
}

run_step main
