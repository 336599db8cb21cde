# Overrides the preset. run.sh appends the sources of the language-model text to the note.
text:
  language: en
dictionary:
  g2p: false             # the benchmark's pronunciations are CMUdict's alone
inputs:
  note: >-
    The speech is from LibriSpeech (Panayotov, Chen, Povey and Khudanpur, 2015; CC BY 4.0).
    The pool takes in sets that are normally kept for evaluation, so these WERs do not compare
    with published LibriSpeech figures. docs/benchmarks.md has the split and the command.
    Dictionary words without text get back-off mass by their frequency rank.
