"""The output alphabet of a character-level CTC model: choosing a language's, and adding letters."""

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import langcodes
import torch
from transformers import Wav2Vec2CTCTokenizer

from pyhardmine.common.errors import UserError
from pyhardmine.common.json_files import write_json
from pyhardmine.common.messages import format_names


def choose_adapter(adapter_names: Sequence[str], language: str | None) -> str:
    """Return the adapter of an MMS model. Its name is an ISO 639-3 code, with an optional variant.

    Raises:
        UserError: The language has no adapter, or several.
    """
    if language is None:
        raise UserError("This model has an adapter for each language. Give --language CODE.")
    if language in adapter_names:
        return language
    code = language
    if langcodes.tag_is_valid(language):
        code = langcodes.Language.get(language).to_alpha3()
    match [name for name in adapter_names if name.partition("-")[0] == code]:
        case [name]:
            return name
        case []:
            raise UserError(
                f"The model has no adapter for text.language={language!r}. Give --language the "
                "ISO 639-3 code of one that it has, or use it with --encoder."
            )
        case names:
            raise UserError(
                f"The model has several adapters for text.language={language!r}: "
                f"{format_names(names)}. Give --language one of them."
            )


def add_letters(network: Any, tokenizer: Any, letters: set[str], *, lowercase: bool) -> Any:
    """Add an output to `network` for each new letter, and return the matching tokenizer.

    Args:
        network: A CTC network, whose existing outputs keep their weights.
        tokenizer: Its character tokenizer.
        letters: The letters that the new alphabet must have.
        lowercase: Convert the existing letters to lower case.
    """
    old_layer = network.lm_head
    token_ids = {
        token.lower() if lowercase and len(token) == 1 else token: token_id
        for token, token_id in tokenizer.get_vocab().items()
        if token_id < old_layer.out_features
    }
    new_letters = sorted(letters - token_ids.keys())
    token_ids |= {letter: index for index, letter in enumerate(new_letters, old_layer.out_features)}

    output_count = old_layer.out_features + len(new_letters)
    new_layer = torch.nn.Linear(old_layer.in_features, output_count, device=network.device)
    with torch.no_grad():
        new_layer.weight[: old_layer.out_features] = old_layer.weight
        new_layer.bias[: old_layer.out_features] = old_layer.bias
    network.lm_head = new_layer
    network.config.vocab_size = output_count

    with tempfile.TemporaryDirectory() as directory:
        vocabulary_path = Path(directory, "vocab.json")
        write_json(vocabulary_path, token_ids)
        return Wav2Vec2CTCTokenizer(
            vocabulary_path,
            bos_token=None,
            eos_token=None,
            unk_token=tokenizer.unk_token,
            pad_token=tokenizer.pad_token,
            word_delimiter_token=tokenizer.word_delimiter_token,
        )
