"""Pretrained Whisper and CTC models, by way of Hugging Face transformers."""
