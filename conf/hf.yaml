# Fine-tuning a pretrained model. --hf-model NAME selects this preset.
backend: hf
self_training: {rounds: 4, shares: [0.25, 1]}
