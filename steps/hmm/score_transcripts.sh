#!/usr/bin/env bash
help_message="usage: steps/hmm/score_transcripts.sh [--feature-transform none|cmvn|fmllr]
    [--speaker-sample true|false] SHARDS LANG MODEL DIR
Writes DIR/scores.N, with the log-likelihood of each transcript's best alignment. A transcript
that is too long for its segment has no line."
argument_count=4
feature_transform=none
speaker_sample=false
. steps/hmm/common.sh
model=$3
. steps/hmm/log_likelihoods.sh

score_shard() {
  local shard=$1
  local graphs=$output_directory/graphs.$shard
  local outputs=(ark:/dev/null "ark,t:$output_directory/scores.$shard")
  compile_training_graphs "$shard" "$model"
  # The beams are wide, since a wrong transcript must get a score too. Status 1 means that none did.
  if [[ $feature_transform == fmllr ]]; then
    # Adapting to a transcript would favor it, so the speaker-independent model scores them all.
    read_cepstra "$shard" feats | apply_lda "$model" |
      ignore_status_1 gmm-align-compiled --acoustic-scale=0.1 --self-loop-scale=0.1 --beam=40 \
        --retry-beam=1000 "$model/final.alimdl" "ark:$graphs" ark,s,cs:- "${outputs[@]}"
  else
    compute_log_likelihoods "$shard" |
      ignore_status_1 align-compiled-mapped --acoustic-scale=1 --beam=100 --retry-beam=10000 \
        "$model/final.mdl" "ark:$graphs" ark,s,cs:- "${outputs[@]}"
  fi
  rm "$graphs"
}

main() {
  require_files "$shards"/{model_class,1/feats.scp,1/text.int} "$model"/{final.mdl,tree}
  mkdir -p "$output_directory"
  run_sharded score score_shard
}

run_step main
