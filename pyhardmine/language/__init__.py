"""Pronunciation dictionaries, lang directories and n-gram language models."""
