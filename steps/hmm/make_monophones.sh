#!/usr/bin/env bash
help_message="usage: steps/hmm/make_monophones.sh DIR
Writes a monophone model with the topology DIR/topo, as DIR/final.mdl and DIR/tree. The phones on
one line of DIR/sets.int share their pdfs, which are numbered by line and then by pdf class."
argument_count=1
. steps/common.sh
output_directory=$1

write_monophones() {
  gmm-init-mono --shared-phones="$output_directory/sets.int" "$output_directory/topo" 1 \
    "$output_directory/final.mdl" "$output_directory/tree"
}

main() {
  require_files "$output_directory"/{topo,sets.int}
  run_job monophones write_monophones
}

run_step main
