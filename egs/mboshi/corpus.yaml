# Laid over the preset.
text:
  language: mdw          # ISO 639-3; letters, with their tone marks, are the phones
inputs:
  note: >-
    The speech is from the Mboshi-French parallel corpus (Godard et al., LREC 2018): elicited
    sentences, with transcripts that mark tone. All four sets share its three speakers. The
    transcripts are the only text. docs/benchmarks.md has the split and the command.
