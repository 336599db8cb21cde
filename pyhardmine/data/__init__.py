"""Data directories, audio, text, hypotheses and supervision."""
