#!/usr/bin/env bash
help_message="usage: steps/gmm/copy_model.sh SOURCE DIR
Copies a Kaldi GMM in binary form, with any final.mat as the archive DIR/matrix.ark. If SOURCE has
no final.alimdl, DIR/final.alimdl is a copy of final.mdl."
argument_count=2
. steps/common.sh
source_directory=$1
output_directory=$2

copy_model() {
  local alignment_model=$source_directory/final.alimdl
  if [[ ! -e $alignment_model ]]; then
    alignment_model=$source_directory/final.mdl
  fi
  gmm-copy "$source_directory/final.mdl" "$output_directory/final.mdl"
  gmm-copy "$alignment_model" "$output_directory/final.alimdl"
  copy-tree "$source_directory/tree" "$output_directory/tree"
}

copy_projection() {
  echo "matrix $source_directory/final.mat" | copy-matrix scp:- "ark:$output_directory/matrix.ark"
}

main() {
  require_files "$source_directory"/{final.mdl,tree}
  run_job copy copy_model
  if [[ -e $source_directory/final.mat ]]; then
    run_job matrix copy_projection
  fi
}

run_step main
