"""Speaker-adapted GMM-HMM acoustic models, trained with Kaldi."""
