"""A convolutional acoustic model, trained from scratch on MFCCs."""
