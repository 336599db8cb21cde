"""Error detection by multiple-instance learning: Xue et al.'s DMIL and a noisy-or model.

Only `detector`, `network`, `optimization` and `training` import torch.
"""

DETECTOR_FILE = "detector.json"
