# Preset scratch with a smaller network, self-trained with the large dictionary from the start.
backend: nnet
dictionary: {subword_units: 0}
nnet: {width: 128, blocks: 9, epochs: 2, augment: 0.2}
self_training: {rounds: 0, expansion_rounds: 4, expansion_shares: [0.25, 1]}
mining: {rounds: 0}
