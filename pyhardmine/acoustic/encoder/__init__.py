"""A trainable CTC head on a frozen pretrained encoder."""
