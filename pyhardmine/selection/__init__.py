"""Pseudo-label selection for self-training, and annotation planning for hard-sample mining."""
