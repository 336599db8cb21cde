"""Limits and file names, for modules that must not import torch."""

MAX_CLIP_SECONDS = 30
"""The longest audio that a model takes as one input."""
WEIGHTS_DIRECTORY = "weights"
"""The subdirectory of a model directory that transformers can load."""
WEIGHTS_DIGEST_FILE = "weights.digest"
"""Stands for the weights in cache keys, which do not cover subdirectories."""
