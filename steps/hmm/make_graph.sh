#!/usr/bin/env bash
help_message="usage: steps/hmm/make_graph.sh CLG MODEL DIR
Builds DIR/HCLG.fst from the output of make_clg.sh."
argument_count=3
. steps/common.sh
clg=$1
model=$2
output_directory=$3

compose_hclg() {
  local disambiguation_ids=$output_directory/disambig.int
  make-h-transducer --disambig-syms-out="$disambiguation_ids" "$clg/ilabels" "$model/tree" \
    "$model/final.mdl" "$output_directory/H.fst"
  fsttablecompose "$output_directory/H.fst" "$clg/CLG.fst" |
    fstdeterminizestar --use-log=true |
    fstrmsymbols "$disambiguation_ids" |
    fstrmepslocal |
    fstminimizeencoded |
    add-self-loops --self-loop-scale=0.1 --reorder=true "$model/final.mdl" |
    fstconvert --fst_type=const >"$output_directory/HCLG.fst"
}

main() {
  require_files "$clg"/{CLG.fst,ilabels} "$model"/{final.mdl,tree}
  run_job graph compose_hclg
}

run_step main
