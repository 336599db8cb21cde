"""Sweeps, and comparisons of strategies and detectors."""
