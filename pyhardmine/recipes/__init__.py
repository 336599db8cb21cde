"""Preparation of the example corpora under egs/, and of new recipe directories."""
