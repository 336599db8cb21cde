# shellcheck shell=bash disable=SC2154
# Functions for the steps that train a GMM or align with one. Each step keeps in DIR:
#   final.mdl    the current model
#   feats.N      shard N's features for that model, cached because every iteration reads them
#   ali.N        the current alignments
#   post.N       the same alignments, as weighted posteriors

. steps/hmm/common.sh
. steps/gmm/features.sh

default_alignment_beam=8
progress_interval_seconds=30
last_progress_seconds=0

# A graph of triphones grows with the cube of the phone count, so syllables get left context only.
max_triphone_phone_count=420 # each phone counts once for each of its four positions in a word
context_options=()
if (($(wc -w <"$lang/phones/sets.int") > max_triphone_phone_count)); then
  context_options=(--context-width=2 --central-position=1)
fi

# cache_features SHARD: write the features on stdin to DIR/feats.SHARD.
cache_features() {
  local shard=$1
  copy-feats --compress=true ark:- "ark:$output_directory/feats.$shard"
}

cache_delta_features() {
  local shard=$1
  read_cepstra "$shard" feats | add-deltas ark:- ark:- | cache_features "$shard"
}

# cache_lda_features SHARD MODEL_DIRECTORY
cache_lda_features() {
  local shard=$1
  local model_directory=$2
  read_cepstra "$shard" feats | apply_lda "$model_directory" | cache_features "$shard"
}

# read_weighted_posteriors SHARD DIRECTORY: print DIRECTORY/ali.SHARD with the frames' weights.
read_weighted_posteriors() {
  local shard=$1
  local alignment_directory=$2
  ali-to-post "ark:$alignment_directory/ali.$shard" ark:- |
    weight-post ark:- "ark:$shards/$shard/weights" ark:-
}

update_posteriors() {
  local shard=$1
  read_weighted_posteriors "$shard" "$output_directory" >"$output_directory/post.$shard"
}

# align_features SHARD MODEL FEATURES [BEAM]: write DIR/ali.SHARD. FEATURES may be "-".
align_features() {
  local shard=$1
  local model_file=$2
  local features=$3
  local beam=${4:-$default_alignment_beam}
  local alignments=$output_directory/ali.$shard
  gmm-align-compiled --transition-scale=1.0 --acoustic-scale=0.1 --self-loop-scale=0.1 \
    --beam="$beam" --retry-beam=30 "$model_file" "ark:$output_directory/graphs.$shard" \
    "ark:$features" "ark,scp:$alignments,$alignments.scp"
}

# realign_shard SHARD [BEAM]: update the alignments and posteriors with the current model.
realign_shard() {
  local shard=$1
  align_features "$shard" "$output_directory/final.mdl" "$output_directory/feats.$shard" "${@:2}"
  update_posteriors "$shard"
}

# accumulate_tree_statistics SHARD SOURCE
accumulate_tree_statistics() {
  local shard=$1
  local source_directory=$2
  acc-tree-stats "${context_options[@]}" --ci-phones="$(read_phone_list context_indep)" \
    "$source_directory/final.mdl" "ark:$output_directory/feats.$shard" \
    "ark,s,cs:$source_directory/ali.$shard" "$output_directory/tree_stats.$shard"
}

# convert_alignments SHARD SOURCE: move SOURCE's alignments to the new tree, and compile its graphs.
convert_alignments() {
  local shard=$1
  local source_directory=$2
  convert-ali "$source_directory/final.mdl" "$output_directory"/{final.mdl,tree} \
    "ark:$source_directory/ali.$shard" "ark:$output_directory/ali.$shard"
  update_posteriors "$shard"
  compile_training_graphs "$shard" "$output_directory"
}

# initialize_triphones SOURCE STATE_COUNT: build a tree and a model from SOURCE's alignments.
initialize_triphones() {
  local source_directory=$1
  local state_count=$2
  run_sharded tree_stats accumulate_tree_statistics "$source_directory"
  run_job tree build_tree "$lang/topo" "$state_count" 1 "${context_options[@]}"
  run_sharded convert convert_alignments "$source_directory"
}

accumulate_statistics() {
  local shard=$1
  gmm-acc-stats "$output_directory/final.mdl" "ark:$output_directory/feats.$shard" \
    "ark,s,cs:$output_directory/post.$shard" "$output_directory/stats.$shard"
}

# estimate_model OPTION... OUTPUT: the maximization step, from DIR/final.mdl and DIR/stats.*.
estimate_model() {
  gmm-sum-accs - "$output_directory"/stats.* |
    gmm-est "${@:1:$#-1}" "$output_directory/final.mdl" - "${!#}"
}

# run_em_iteration ITERATION FUNCTION [ARGUMENT...]: FUNCTION must write each shard's statistics.
# The Gaussian count grows linearly to $gaussians over three quarters of $iterations.
run_em_iteration() {
  local iteration=$1
  local growth_iterations=$((iterations * 3 / 4))
  local gaussian_count=$gaussians
  if ((iteration < growth_iterations)); then
    gaussian_count=$((gaussians * iteration / growth_iterations))
  fi
  run_sharded "accumulate.$iteration" "${@:2}"
  run_locally update estimate_model --mix-up="$gaussian_count" --power=0.25 \
    "$output_directory/final.mdl"
  if ((SECONDS - last_progress_seconds >= progress_interval_seconds)); then
    last_progress_seconds=$SECONDS
    echo "    iteration $iteration of $iterations done" >&2
  fi
}

# is_scheduled_iteration ITERATION QUARTER...: succeed if ITERATION is the last one of any of
# these quarters (1 to 4) of $iterations.
is_scheduled_iteration() {
  local iteration=$1
  local quarter
  for quarter in "${@:2}"; do
    if ((iteration == iterations * quarter / 4)); then
      return 0
    fi
  done
  return 1
}
