"""Write two minute, randomly initialized `transformers` models for the toy language.

Usage: python initialize_hf_models.py OUTPUT_DIRECTORY

capture.py runs this with the release's interpreter, and the release then fine-tunes both models.
"""

import json
import sys
from pathlib import Path

import torch
import transformers
from toy_corpus import LETTER_FREQUENCIES_HZ, SAMPLE_RATE, VOCABULARY

HIDDEN_SIZE = 32
BYTE_LEVEL_SPACE = "Ġ"


def write_ctc_model(output_directory: Path) -> None:
    """Write a wav2vec2 model with a 20 ms frame shift and a character tokenizer."""
    tokens = ["<pad>", "<s>", "</s>", "<unk>", "|", *LETTER_FREQUENCIES_HZ]
    config = transformers.Wav2Vec2Config(
        vocab_size=len(tokens),
        hidden_size=HIDDEN_SIZE,
        num_hidden_layers=1,
        num_attention_heads=2,
        intermediate_size=2 * HIDDEN_SIZE,
        conv_dim=(HIDDEN_SIZE, HIDDEN_SIZE),
        conv_kernel=(32, 20),
        conv_stride=(8, 20),
        num_conv_pos_embeddings=12,
        num_conv_pos_embedding_groups=2,
        attention_dropout=0.0,
        activation_dropout=0.0,
        hidden_dropout=0.0,
        final_dropout=0.0,
        layerdrop=0.0,
        do_stable_layer_norm=True,
    )
    model = transformers.Wav2Vec2ForCTC(config)
    # Fine-tuning freezes the feature encoder, so it is set to band-pass filters and mean pooling.
    filters, pooling = (layer.conv for layer in model.wav2vec2.feature_extractor.conv_layers)
    angular_frequencies = torch.linspace(250, 3500, HIDDEN_SIZE) * 2 * torch.pi / SAMPLE_RATE
    phases = angular_frequencies[:, None, None] * torch.arange(config.conv_kernel[0])
    with torch.no_grad():
        filters.weight.copy_(phases.cos() * torch.hann_window(config.conv_kernel[0]))
        pooling.weight.copy_(torch.eye(HIDDEN_SIZE)[:, :, None] / config.conv_kernel[1])
    model.save_pretrained(output_directory)
    vocabulary_path = output_directory / "vocab.json"
    vocabulary_path.write_text(json.dumps({token: index for index, token in enumerate(tokens)}))
    processor = transformers.Wav2Vec2Processor(
        transformers.Wav2Vec2FeatureExtractor(sampling_rate=SAMPLE_RATE),
        transformers.Wav2Vec2CTCTokenizer(str(vocabulary_path)),
    )
    processor.save_pretrained(output_directory)


def build_whisper_tokenizer() -> transformers.WhisperTokenizer:
    """Build a byte-level BPE tokenizer that merges each word's space and first two letters."""
    merges = []
    for prefix_length in (1, 2):
        for prefix in sorted({word[:prefix_length] for word in VOCABULARY}):
            merges.append((BYTE_LEVEL_SPACE + prefix[:-1], prefix[-1]))
    tokens = [BYTE_LEVEL_SPACE, *LETTER_FREQUENCIES_HZ, *map("".join, merges), "<|endoftext|>"]
    vocabulary = {token: index for index, token in enumerate(tokens)}
    tokenizer = transformers.WhisperTokenizer(vocab=vocabulary, merges=merges)
    tokenizer.add_tokens(["<|startoftranscript|>", "<|notimestamps|>"], special_tokens=True)
    return tokenizer


def write_whisper_model(output_directory: Path) -> None:
    """Write a monolingual Whisper model with one encoder layer and one decoder layer."""
    tokenizer = build_whisper_tokenizer()
    config = transformers.WhisperConfig(
        vocab_size=len(tokenizer),
        num_mel_bins=24,
        d_model=HIDDEN_SIZE,
        encoder_layers=1,
        decoder_layers=1,
        encoder_attention_heads=2,
        decoder_attention_heads=2,
        encoder_ffn_dim=2 * HIDDEN_SIZE,
        decoder_ffn_dim=2 * HIDDEN_SIZE,
        max_target_positions=48,
        pad_token_id=tokenizer.eos_token_id,
        bos_token_id=tokenizer.eos_token_id,
        eos_token_id=tokenizer.eos_token_id,
        decoder_start_token_id=tokenizer.convert_tokens_to_ids("<|startoftranscript|>"),
        begin_suppress_tokens=None,
    )
    model = transformers.WhisperForConditionalGeneration(config)
    with torch.no_grad():
        # Fine-tuning freezes both tables. The first needs a usable scale; the second is the
        # largest tensor, and compresses once rounded.
        model.model.decoder.embed_tokens.weight.normal_(std=0.3)
        model.model.encoder.embed_positions.weight.mul_(4).round_().div_(4)
    model.generation_config = transformers.GenerationConfig(
        decoder_start_token_id=config.decoder_start_token_id,
        eos_token_id=config.eos_token_id,
        no_timestamps_token_id=tokenizer.convert_tokens_to_ids("<|notimestamps|>"),
    )
    model.save_pretrained(output_directory)
    feature_extractor = transformers.WhisperFeatureExtractor(
        feature_size=config.num_mel_bins, sampling_rate=SAMPLE_RATE, hop_length=80, n_fft=200
    )
    transformers.WhisperProcessor(feature_extractor, tokenizer).save_pretrained(output_directory)


if __name__ == "__main__":
    torch.manual_seed(0)
    write_ctc_model(Path(sys.argv[1]) / "ctc")
    write_whisper_model(Path(sys.argv[1]) / "whisper")
