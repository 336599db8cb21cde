"""Telling speakers apart, where the inputs do not name them."""
