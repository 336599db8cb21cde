"""The network's frame rate and file name, for modules that must not import torch."""

NETWORK_FILE = "network.npz"
SUBSAMPLING_FACTOR = 3
"""The number of input frames, of 10 ms each, in one output frame."""
OUTPUT_FRAME_SECONDS = 0.03
