# Every stage, as quickly as possible. For tests: its models are poor.
backend: gmm
dictionary: {small: 200, large: 600, g2p: false, subword_units: 0}
lm: {rescoring_order: null}
gmm: {iterations: 4, vtln: false}
nnet: {width: 48, blocks: 3, min_steps: 60}
encoder:
  {model: openai/whisper-tiny, width: 96, blocks: 2, epochs: 1, student_epochs: 1, min_steps: 100}
decoding:
  tune: false
  pool: {max_active: 400, adaptation_seconds: 15}
  test: {beam: 9, max_active: 400, lattice_beam: 4, adaptation_seconds: 15}
self_training: {rounds: 1, expansion_rounds: 0}  # stage 5 expands at decoding time only
detector: {units: 100, width: 16, epochs: 2}
mining: {judging_share: 0.5, rounds: 0, min_batch_minutes: 0}
