#!/usr/bin/env bash
help_message="usage: steps/hmm/make_frame_targets.sh [--subsampling-factor N]
    SHARDS LANG ALIGNMENTS DIR
Writes a monophone model with the topology DIR/topo, as DIR/final.{mdl,tree}, and converts the
output of an align.sh into DIR/pdfs.N: that model's pdf ids, at 1/N of the frame rate."
argument_count=4
subsampling_factor=1
. steps/hmm/common.sh
alignments=$3

convert_to_pdf_ids() {
  local shard=$1
  local pdf_ids=$output_directory/pdfs.$shard
  : >"$pdf_ids"
  if [[ -s $alignments/ali.$shard ]]; then
    convert-ali --frame-subsampling-factor="$subsampling_factor" "$alignments/final.mdl" \
      "$output_directory"/final.{mdl,tree} "ark:$alignments/ali.$shard" ark:- |
      ali-to-pdf "$output_directory/final.mdl" ark:- "ark:$pdf_ids"
  fi
}

main() {
  require_files "$alignments"/{final.mdl,ali.1} "$output_directory/topo"
  run_job monophones initialize_monophones "$output_directory/final"
  run_sharded convert convert_to_pdf_ids
}

run_step main
