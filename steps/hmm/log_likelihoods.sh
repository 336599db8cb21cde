# shellcheck shell=bash disable=SC2154
# Log-likelihoods from any acoustic model. Source it after steps/hmm/common.sh, in a step that sets
# $model and has the options --feature-transform and --speaker-sample.
#
# SHARDS/model_class names the Python class of the model.

. steps/gmm/features.sh

# Huge pages, kept between utterances, make the search and the acoustic models faster.
malloc_tunables=glibc.malloc.hugetlb=1:glibc.malloc.arena_max=1
malloc_tunables+=:glibc.malloc.trim_threshold=2000000000:glibc.malloc.mmap_threshold=33554432

# read_model_features SHARD TABLE: print the features of TABLE.scp as the model expects them.
read_model_features() {
  local shard=$1
  local table=$2
  case $feature_transform in
    none)
      copy-feats "scp:$shards/$shard/$table.scp" ark:-
      ;;
    cmvn)
      apply_cmvn "$shard" "$table" --norm-vars=true
      ;;
    fmllr)
      read_cepstra "$shard" "$table" |
        apply_lda "$model" |
        apply_fmllr "$shard" "$output_directory/fmllr.$shard"
      ;;
    *)
      echo "--feature-transform must be none, cmvn or fmllr, not '$feature_transform'." >&2
      return 2
      ;;
  esac
}

# compute_log_likelihoods SHARD: print a matrix of frames by pdfs for each of the shard's segments.
compute_log_likelihoods() {
  local shard=$1
  local arguments=("$shards/model_class" "$model")
  if [[ $speaker_sample == true ]]; then
    read_model_features "$shard" sample >"$output_directory/sample.$shard"
    arguments+=("$output_directory/sample.$shard")
  fi
  read_model_features "$shard" feats |
    GLIBC_TUNABLES=$malloc_tunables python3 -m pyhardmine.decoding.log_likelihoods "${arguments[@]}"
}
