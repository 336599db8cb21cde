#!/usr/bin/env bash
help_message="usage: steps/gmm/train_sat.sh [--states N] [--gaussians N] [--iterations N]
    SHARDS LANG SOURCE DIR
Speaker-adaptive training under SOURCE's projection, from its alignments and any fMLLR
transforms. DIR/final.alimdl is the same model for unadapted features."
argument_count=4
states=700
gaussians=5000
iterations=16
. steps/gmm/common.sh
source_directory=$3

# estimate_fmllr SHARD DIRECTORY OUTPUT: for DIRECTORY's model and features, from the posteriors
# on stdin.
estimate_fmllr() {
  local shard=$1
  local directory=$2
  local output_file=$3
  remove_silence_posteriors "$directory/final.mdl" |
    gmm-est-fmllr --fmllr-num-iters=10 --spk2utt="ark:$shards/$shard/spk2utt" \
      "$directory/final.mdl" "ark,s,cs:$directory/feats.$shard" ark,s,cs:- "ark:$output_file"
}

# In the functions below, shard N's transforms are in the file STEM.N.

# cache_adapted_features SHARD STEM
cache_adapted_features() {
  local shard=$1
  local transform_stem=$2
  read_cepstra "$shard" feats |
    apply_lda "$output_directory" |
    apply_fmllr "$shard" "$transform_stem.$shard" |
    cache_features "$shard"
}

# initialize_transforms SHARD STEM: estimate transforms with SOURCE's model, and apply them.
initialize_transforms() {
  local shard=$1
  local transform_stem=$2
  read_weighted_posteriors "$shard" "$source_directory" |
    estimate_fmllr "$shard" "$source_directory" "$transform_stem.$shard"
  cache_adapted_features "$shard" "$transform_stem"
}

# update_transforms SHARD ITERATION PREVIOUS_STEM: write DIR/fmllr.ITERATION.SHARD.
update_transforms() {
  local shard=$1
  local iteration=$2
  local previous_stem=$3
  local increments=$output_directory/fmllr_increment.$shard
  if is_scheduled_iteration "$iteration" 2; then
    realign_shard "$shard"
  fi
  estimate_fmllr "$shard" "$output_directory" "$increments" <"$output_directory/post.$shard"
  compose-transforms --b-is-affine=true "ark:$increments" "ark:$previous_stem.$shard" \
    "ark:$output_directory/fmllr.$iteration.$shard"
}

# accumulate_adapted_statistics SHARD STEM
accumulate_adapted_statistics() {
  local shard=$1
  local transform_stem=$2
  cache_adapted_features "$shard" "$transform_stem"
  accumulate_statistics "$shard"
}

accumulate_unadapted_statistics() {
  local shard=$1
  read_cepstra "$shard" feats |
    apply_lda "$output_directory" |
    gmm-acc-stats-twofeats "$output_directory/final.mdl" "ark:$output_directory/feats.$shard" \
      ark,s,cs:- "ark,s,cs:$output_directory/post.$shard" "$output_directory/stats.$shard"
}

main() {
  local iteration transform_stem
  require_files "$source_directory"/{final.mdl,final.mat,ali.1,feats.1}
  mkdir -p "$output_directory"
  cp "$source_directory/final.mat" "$output_directory"
  if [[ -e $source_directory/fmllr.1 ]]; then
    transform_stem=$source_directory/fmllr
    run_sharded features cache_adapted_features "$transform_stem"
  else
    transform_stem=$output_directory/fmllr.0
    run_sharded features initialize_transforms "$transform_stem"
  fi
  initialize_triphones "$source_directory" "$states"

  for ((iteration = 1; iteration <= iterations; iteration++)); do
    if is_scheduled_iteration "$iteration" 1 2; then
      # This job is separate, so that it can be retried: the next one overwrites its features.
      run_sharded "fmllr.$iteration" update_transforms "$iteration" "$transform_stem"
      transform_stem=$output_directory/fmllr.$iteration
      run_em_iteration "$iteration" accumulate_adapted_statistics "$transform_stem"
    else
      run_em_iteration "$iteration" accumulate_statistics
    fi
  done

  run_sharded unadapted accumulate_unadapted_statistics
  run_locally update estimate_model --remove-low-count-gaussians=false \
    "$output_directory/final.alimdl"
}

run_step main
