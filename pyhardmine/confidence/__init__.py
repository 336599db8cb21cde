"""Word and utterance confidence: features, calibration, evaluation and system combination."""
