"""Annotation batches, and the ledger of the answers that annotators return."""
