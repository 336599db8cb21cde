# For a GPU: a larger encoder, whose upper layers are fine-tuned, and more rounds.
jobs: {gpu: true}
encoder: {model: openai/whisper-large-v3-turbo, tuned_layers: 6}
self_training: {expansion_rounds: 4}
