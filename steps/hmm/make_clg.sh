#!/usr/bin/env bash
help_message="usage: steps/hmm/make_clg.sh [--context-width N] [--central-position N] LANG DIR
Builds DIR/CLG.fst, the part of a decoding graph that all models with this phone context share."
argument_count=2
context_width=3
central_position=1
. steps/common.sh
lang=$1
output_directory=$2

compose_clg() {
  fsttablecompose "$lang/L_disambig.fst" "$lang/G.fst" |
    fstdeterminizestar --use-log=true |
    fstminimizeencoded |
    fstpushspecial |
    fstcomposecontext --context-size="$context_width" --central-position="$central_position" \
      --read-disambig-syms="$lang/phones/disambig.int" "$output_directory/ilabels" |
    fstarcsort --sort_type=ilabel >"$output_directory/CLG.fst"
}

main() {
  require_files "$lang"/{L_disambig,G}.fst
  run_job clg compose_clg
}

run_step main
