"""WFST decoding and alignment, for any acoustic model."""
