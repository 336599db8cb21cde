#!/usr/bin/env bash
help_message="usage: steps/nnet/make_tree.sh [--outputs N] SHARDS LANG ALIGNMENTS DIR
Builds a left-biphone tree from a GMM's alignments and the topology DIR/topo, and converts the
alignments to its states at 30 ms per frame. Writes DIR/{tree,final.mdl,ali.N}."
argument_count=4
outputs=600
. steps/hmm/common.sh
alignments=$3

subsampling_factor=3
context_options=(--context-width=2 --central-position=1)

# convert_alignments SHARD MODEL TREE OUTPUT_STEM: write OUTPUT_STEM.SHARD.
convert_alignments() {
  local shard=$1
  local model_file=$2
  local tree_file=$3
  local output_stem=$4
  convert-ali --frame-subsampling-factor="$subsampling_factor" "$alignments/final.mdl" \
    "$model_file" "$tree_file" "ark:$alignments/ali.$shard" "ark:$output_stem.$shard"
}

accumulate_tree_statistics() {
  local shard=$1
  local monophones=$output_directory/mono
  convert_alignments "$shard" "$monophones.mdl" "$monophones.tree" "$monophones"
  subsample-feats --n="$subsampling_factor" "ark:$alignments/feats.$shard" ark:- |
    acc-tree-stats "${context_options[@]}" --ci-phones="$(read_phone_list context_indep)" \
      "$monophones.mdl" ark:- "ark,s,cs:$monophones.$shard" "$output_directory/tree_stats.$shard"
}

main() {
  require_files "$alignments"/{final.mdl,ali.1,feats.1} "$output_directory/topo"
  run_job monophones initialize_monophones "$output_directory/mono"
  run_sharded tree_stats accumulate_tree_statistics
  run_job tree build_tree "$output_directory/topo" "$outputs" 0:1 "${context_options[@]}"
  run_sharded convert convert_alignments "$output_directory"/{final.mdl,tree,ali}
}

run_step main
