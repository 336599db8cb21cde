"""Minute, randomly initialized encoders of every supported model type."""

import torch
import transformers

from pyhardmine.training.devices import configure_torch
from pyhardmine.training.hub import silence_transformers

LAYER_COUNT = 3


def write_encoder(directory, model_type, *, hidden_size=32, seed=0, **options):
    """Save a model and its feature extractor as transformers does, and return the directory."""
    if model_type == "whisper":
        preprocessor = transformers.WhisperFeatureExtractor(feature_size=24)
        defaults = {
            "num_mel_bins": 24,
            "d_model": hidden_size,
            "encoder_layers": LAYER_COUNT,
            "encoder_attention_heads": 2,
            "encoder_ffn_dim": hidden_size,
            "decoder_layers": 1,
            "decoder_attention_heads": 2,
            "decoder_ffn_dim": 8,
            "max_target_positions": 4,
            "decoder_start_token_id": 0,
            "begin_suppress_tokens": None,
        }
    else:
        defaults = {
            "hidden_size": hidden_size,
            "num_hidden_layers": LAYER_COUNT,
            "num_attention_heads": 2,
            "intermediate_size": hidden_size,
        }
        if model_type == "wav2vec2-bert":
            preprocessor = transformers.SeamlessM4TFeatureExtractor()
        else:
            preprocessor = transformers.Wav2Vec2FeatureExtractor()
            defaults["conv_dim"] = (8,) * 7
            defaults["num_conv_pos_embeddings"] = 4
            defaults["num_conv_pos_embedding_groups"] = 2
    defaults |= {"vocab_size": 4, "pad_token_id": 0, "bos_token_id": 0, "eos_token_id": 0}
    with configure_torch(seed=seed), silence_transformers():
        config = transformers.AutoConfig.for_model(model_type, **(defaults | options))
        model = transformers.AutoModel.from_config(config, dtype=torch.float32)
        if model_type == "whisper":
            # The audio must outweigh the position embeddings, for a head to learn from it.
            torch.nn.init.normal_(model.encoder.conv1.weight, std=0.3)
            torch.nn.init.normal_(model.encoder.conv2.weight, std=1)
        model.save_pretrained(directory)
    preprocessor.save_pretrained(directory)
    return directory
