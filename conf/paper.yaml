# The two papers' systems and experiments. docs/methods.md lists where they differ.
backend: gmm
dictionary: {subword_units: 0}
lm: {order: 3, rescoring_order: 4}
gmm: {vtln: true}
self_training:
  rounds: 2
  shares: [1]
  expansion_rounds: 2
  keep_length: false
  expansion_start: seed
selection: {unit: utterance}
detector: {pooling: gated_sparse, two_stage: true, features: false, free_labels: false}
mining:
  strategy: hard
  judge: sentences
  judging_share: 0.15
  rounds: 0
  control_share: 0
  min_batch_minutes: 0
report: {small_dictionary: true}
