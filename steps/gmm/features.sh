# shellcheck shell=bash disable=SC2154
# The GMM's feature pipeline. Source it after steps/hmm/common.sh. Its filters read and write
# Kaldi archives.
#
# SHARDS/1 holds the model's cmvn_opts and splice_opts, if it has any. After estimate_warps.sh,
# each shard also has `warps`.

cmvn_options=()
if [[ -e $shards/1/cmvn_opts ]]; then
  cmvn_options=(--config="$shards/1/cmvn_opts")
fi
splice_options=(--left-context=3 --right-context=3)
if [[ -e $shards/1/splice_opts ]]; then
  splice_options=(--config="$shards/1/splice_opts")
fi

# apply_fmllr SHARD TRANSFORMS: apply each speaker's matrix to the features on stdin.
apply_fmllr() {
  local shard=$1
  local transforms=$2
  transform-feats --utt2spk="ark:$shards/$shard/utt2spk" "ark:$transforms" ark:- ark:-
}

# read_cepstra SHARD TABLE: print 13 mean-normalized cepstra per frame, with VTLN if estimated.
read_cepstra() {
  local shard=$1
  local table=$2
  if [[ -e $shards/1/warps ]]; then
    apply_cmvn "$shard" "$table" "${cmvn_options[@]}" | apply_fmllr "$shard" "$shards/$shard/warps"
  else
    apply_cmvn "$shard" "$table" "${cmvn_options[@]}" | select-feats 0-12 ark:- ark:-
  fi
}

splice_frames() {
  splice-feats "${splice_options[@]}" ark:- ark:-
}

# apply_lda MODEL_DIRECTORY: splice the features on stdin, and project them with final.mat.
apply_lda() {
  local model_directory=$1
  splice_frames | transform-feats "$model_directory/final.mat" ark:- ark:-
}

# remove_silence_posteriors MODEL: give silence a weight of zero in the posteriors on stdin.
remove_silence_posteriors() {
  local model_file=$1
  weight-silence-post 0.0 "$(read_phone_list silence)" "$model_file" ark:- ark:-
}

# estimate_initial_fmllr SHARD MODEL_DIRECTORY FEATURES: write DIR/fmllr.SHARD from the posteriors
# on stdin. FEATURES are unadapted, so their Gaussian posteriors come from final.alimdl.
estimate_initial_fmllr() {
  local shard=$1
  local model_directory=$2
  local features=$3
  remove_silence_posteriors "$model_directory/final.mdl" |
    gmm-post-to-gpost "$model_directory/final.alimdl" "ark:$features" ark,s,cs:- ark:- |
    gmm-est-fmllr-gpost --spk2utt="ark:$shards/$shard/spk2utt" "$model_directory/final.mdl" \
      "ark,s,cs:$features" ark,s,cs:- "ark:$output_directory/fmllr.$shard"
}
