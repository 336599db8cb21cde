"""Acoustic front ends, and the feature caches that they write into data directories."""
