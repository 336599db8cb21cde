# Overrides the preset.
text:
  language: en
mining:
  budget_hours: 0.5
  rounds: 0
inputs:
  note: >-
    The speech is from speechocean762 (Zhang et al., 2021): English read by adults and children
    whose first language is Mandarin. The references are the prompts, and 48 of the 940 test
    sentences are also read in the pool. docs/benchmarks.md has the split and the command.
