# shellcheck shell=bash
# Functions for the steps that take SHARDS LANG ... DIR, whatever the acoustic model.
#
# Each SHARDS/N has feats.scp, sample.scp (a sample of each speaker's features), utt2spk, spk2utt
# and, for MFCCs, cmvn.scp. For training and alignment it also has text.int and weights.

. steps/common.sh
shards=$1
lang=$2
output_directory=${!#}
set_shard_count "$shards"/[0-9]*

# read_phone_list NAME: print the colon-separated ids of LANG/phones/NAME.csl, and no other
# characters, since a lang directory may come from an untrusted source.
read_phone_list() {
  local phone_list
  phone_list=$(<"$lang/phones/$1.csl")
  echo "${phone_list//[^0-9:]/}"
}

# apply_cmvn SHARD TABLE [OPTION...]: print the features of TABLE.scp (feats or sample), with
# each speaker's mean subtracted.
apply_cmvn() {
  local shard_directory=$shards/$1
  local table=$2
  apply-cmvn "${@:3}" --utt2spk="ark:$shard_directory/utt2spk" "scp:$shard_directory/cmvn.scp" \
    "scp:$shard_directory/$table.scp" ark:-
}

# compile_training_graphs SHARD MODEL_DIRECTORY: write DIR/graphs.SHARD.
compile_training_graphs() {
  local shard=$1
  local model_directory=$2
  compile-train-graphs --read-disambig-syms="$lang/phones/disambig.int" "$model_directory/tree" \
    "$model_directory/final.mdl" "$lang/L.fst" "ark:$shards/$shard/text.int" \
    "ark:$output_directory/graphs.$shard"
}

# build_tree TOPOLOGY MAX_LEAVES PDF_CLASSES [CONTEXT_OPTION...]: write DIR/tree and DIR/final.mdl,
# which has one Gaussian per leaf, from DIR/tree_stats.*. Phones are clustered by their PDF_CLASSES.
build_tree() {
  local topology=$1
  local max_leaves=$2
  local pdf_classes=$3
  local context_options=("${@:4}")
  local statistics=$output_directory/tree_stats
  local questions=$output_directory/questions
  sum-tree-stats "$statistics" "$statistics".*
  cluster-phones "${context_options[@]}" --pdf-class-list="$pdf_classes" "$statistics" \
    "$lang/phones/sets.int" "$questions.int"
  cat "$lang/phones/extra_questions.int" >>"$questions.int"
  compile-questions "${context_options[@]}" "$topology" "$questions.int" "$questions"
  build-tree "${context_options[@]}" --max-leaves="$max_leaves" "$statistics" \
    "$lang/phones/roots.int" "$questions" "$topology" "$output_directory/tree"
  gmm-init-model "$output_directory/tree" "$statistics" "$topology" "$output_directory/final.mdl"
}

# initialize_monophones STEM: write STEM.mdl and STEM.tree, for the topology DIR/topo.
initialize_monophones() {
  local stem=$1
  gmm-init-mono --shared-phones="$lang/phones/sets.int" "$output_directory/topo" 1 \
    "$stem.mdl" "$stem.tree"
}
