#!/usr/bin/env bash
help_message="usage: steps/g2p.sh DIR
Trains a pair n-gram model on the parallel lines of DIR/letters and DIR/phones, and writes its
predicted phones for each line of DIR/wanted to DIR/guessed. DIR/symbols lists every token,
DIR/pairs.txt is the initial aligner, and DIR/any.txt accepts any phone sequence."
argument_count=1
. steps/common.sh
output_directory=$1

compile_inputs() {
  local name
  for name in letters phones wanted; do
    farcompilestrings --fst_type=compact --generate_keys=8 --symbols=symbols "$name" "$name.far"
  done
  fstcompile pairs.txt | fstarcsort >pairs.fst
  fstcompile any.txt any.fst
}

train_pair_model() {
  baumwelchtrain --max_iters=1 --batch_size=200 --normalize_ilabel=false \
    letters.far phones.far pairs.fst aligner.fst
  baumwelchdecode letters.far phones.far aligner.fst aligned.far encoding
  ngramcount --order=6 --require_symbols=false aligned.far |
    ngrammake --method=kneser_ney |
    fstencode --decode - encoding |
    fstinvert |
    fstarcsort >model.fst
}

predict_pronunciations() {
  cd "$output_directory"
  compile_inputs
  train_pair_model
  # This finds the most likely phone sequence that the model maps to each spelling.
  baumwelchdecode any.fst wanted.far model.fst guessed.far
  farprintstrings --symbols=symbols --print_key guessed.far >guessed
}

main() {
  require_files "$output_directory"/{letters,phones,wanted,symbols,pairs.txt,any.txt}
  run_job g2p predict_pronunciations
}

run_step main
