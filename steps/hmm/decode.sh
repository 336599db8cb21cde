#!/usr/bin/env bash
help_message="usage: steps/hmm/decode.sh [--beam X] [--max-active N] [--lattice-beam X]
    [--acoustic-scale X] [--feature-transform none|cmvn|fmllr] [--speaker-sample true|false]
    SHARDS LANG MODEL GRAPH DIR
Searches GRAPH/HCLG.fst with any acoustic model's log-likelihoods, and writes lattices to DIR/lat.N.
LANG/G.carpa, if it exists, rescores them. With --feature-transform fmllr, a first pass decodes
each shard's sample.scp to estimate the transforms. With --speaker-sample true, the model adapts
itself to that sample."
argument_count=5
beam=13
max_active=4000
lattice_beam=5
acoustic_scale=1
feature_transform=none
speaker_sample=false
. steps/hmm/common.sh
model=$3
graph=$4
. steps/hmm/log_likelihoods.sh

# generate_lattices MODEL BEAM MAX_ACTIVE LATTICE_BEAM WSPECIFIER: search with the log-likelihoods
# on stdin.
#
# The "parallel" program is faster even on one thread: it starts each utterance with fresh memory,
# where the plain one fragments the heap. Infrequent pruning gives the same lattice in less time;
# the interval bounds the memory used.
generate_lattices() {
  local model_file=$1
  local search_beam=$2
  local max_active_states=$3
  local pruning_beam=$4
  local wspecifier=$5
  GLIBC_TUNABLES=$malloc_tunables latgen-faster-mapped-parallel --num-threads=1 \
    --acoustic-scale="$acoustic_scale" --allow-partial=true --beam="$search_beam" \
    --max-active="$max_active_states" --lattice-beam="$pruning_beam" \
    --prune-interval=$((25 + 5000000 / max_active_states)) \
    "$model_file" "$graph/HCLG.fst" ark:- "$wspecifier"
}

# Write DIR/fmllr.SHARD, from a narrow search of the sample with the speaker-independent GMM.
run_first_pass() {
  local shard=$1
  local sample=$output_directory/sample.$shard
  read_cepstra "$shard" sample | apply_lda "$model" >"$sample"
  # shellcheck disable=SC2094  # both ends of the pipeline only read the sample
  python3 -m pyhardmine.acoustic.gmm.mixtures "$model/final.alimdl" <"$sample" |
    generate_lattices "$model/final.alimdl" 9 600 2 ark:- |
    lattice-to-post --acoustic-scale="$acoustic_scale" ark:- ark:- |
    estimate_initial_fmllr "$shard" "$model" "$sample"
}

decode_shard() {
  local shard=$1
  local lattices=ark,scp:$output_directory/lat.$shard,$output_directory/lat.$shard.scp
  if [[ $feature_transform == fmllr ]]; then
    run_first_pass "$shard"
  fi
  if [[ -e $lang/G.carpa ]]; then
    compute_log_likelihoods "$shard" |
      generate_lattices "$model/final.mdl" "$beam" "$max_active" "$lattice_beam" ark:- |
      lattice-lmrescore-pruned --acoustic-scale="$acoustic_scale" --add-const-arpa=true \
        "$lang/G.fst" "$lang/G.carpa" ark:- "$lattices"
  else
    compute_log_likelihoods "$shard" |
      generate_lattices "$model/final.mdl" "$beam" "$max_active" "$lattice_beam" "$lattices"
  fi
}

main() {
  require_files "$shards"/{model_class,1/feats.scp,1/sample.scp} "$model/final.mdl" \
    "$graph/HCLG.fst"
  run_sharded decode decode_shard
}

run_step main
