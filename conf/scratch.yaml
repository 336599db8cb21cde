# No pretrained model: a GMM seed, and a small network as its student.
backend: nnet
dictionary: {subword_units: 0}
self_training: {rounds: 1, expansion_rounds: 3}
