"""Whisper's inference path, against transformers, and its keyword bias."""

import numpy as np
import pytest
import torch
from helpers import make_settings, write_text
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace
from test_hf import WHISPER, data_root, load_model, require_hub_model  # noqa: F401
from transformers import SequenceBiasLogitsProcessor

from pyhardmine import train_recognizer
from pyhardmine.data.audio import read_utterance_audio
from pyhardmine.data.data_directory import DataDirectory, write_data_directory
from pyhardmine.data.text import make_normalizer, make_text_settings
from pyhardmine.recognizers.hf.keyword_bias import KeywordBias, make_sequence_bias
from pyhardmine.recognizers.hf.whisper_decoder import IncrementalDecoder
from pyhardmine.recognizers.hf.whisper_tokens import WhisperVocabulary, list_token_ids
from pyhardmine.training.devices import configure_torch


@pytest.fixture(scope="module")
def whisper_model():
    return load_model(require_hub_model(WHISPER))


@pytest.mark.parametrize(("language", "text"), [("ja", "鬱蒼とした森"), ("th", "น้ำดีที่สุด")])
def test_text_without_spaces_is_tokenized_and_timed_by_character(whisper_model, language, text):
    normalizer = make_normalizer(make_text_settings(language))
    tokenizer = whisper_model.tokenizer
    vocabulary = WhisperVocabulary(tokenizer, whisper_model.network.generation_config, normalizer)
    words = normalizer(text)
    assert tokenizer.decode(list_token_ids(vocabulary.tokenize_words(words))) == text
    parts = vocabulary.group_tokens(tokenizer.encode(text, add_special_tokens=False))
    assert len(parts) > 1
    assert normalizer(" ".join(part.text for part in parts)) == words


@torch.no_grad()
def test_the_decoder_matches_that_of_transformers(whisper_model):
    generator = torch.Generator().manual_seed(0)
    clips = [torch.randn(length, 384, generator=generator) for length in (40, 7, 90)]
    token_ids = torch.randint(5000, (3, 5), generator=generator)
    decoder = IncrementalDecoder(whisper_model.network, clips)
    decoder.append_tokens(token_ids[:, :3])
    decoder.append_tokens(token_ids[:, 3:4])
    decoder.select_rows([0, 2])
    states, attention = decoder.append_tokens(token_ids[[0, 2], 4:])
    for row, index in enumerate([0, 2]):
        expected = whisper_model.network.model.decoder(
            input_ids=token_ids[[index]], encoder_hidden_states=clips[index][None]
        ).last_hidden_state
        torch.testing.assert_close(states[row, 0], expected[0, -1], atol=1e-2, rtol=1e-3)
        assert attention[row].shape[1:] == (1, len(clips[index]))


def test_words_depend_on_neither_the_batch_nor_the_threads(whisper_model, data_root):  # noqa: F811
    audio = read_utterance_audio(
        DataDirectory(data_root / "dev").values(), whisper_model.sample_rate
    )
    clips = [samples for _, samples, _ in audio][:3]
    with configure_torch(thread_count=1):
        together = whisper_model.transcribe_batch(clips)
    with configure_torch(thread_count=2):
        apart = whisper_model.transcribe_batches([[clip] for clip in clips])
        assert torch.get_num_threads() == 2
    for expected, (words,) in zip(together, apart, strict=True):
        assert [word.text for word in words] == [word.text for word in expected]


TOKENS = st.lists(st.integers(0, 3), min_size=1, max_size=4)


@given(keywords=st.lists(TOKENS, min_size=1, max_size=4), history=TOKENS)
def test_the_keyword_bias_matches_that_of_transformers(keywords, history):
    sequence_bias = make_sequence_bias(keywords)
    logits = torch.zeros(5)
    KeywordBias(sequence_bias).add_to_logits(logits, history)
    processor = SequenceBiasLogitsProcessor({tuple(ids): bias for ids, bias in sequence_bias})
    prompt = [4] * 4
    expected = processor(torch.tensor([prompt + history]), torch.zeros(1, 5))
    np.testing.assert_allclose(logits, expected[0])


@pytest.mark.slow
def test_a_fine_tuned_model_keeps_its_keywords_and_can_keep_capitals(data_root, tmp_path):  # noqa: F811
    utterance = next(iter(DataDirectory(data_root / "dev").values()))
    text = " ".join(utterance.text.lower().rstrip(".").split()).capitalize() + "."
    write_data_directory(tmp_path / "data", {utterance.id: replace(utterance, text=text)})
    settings = make_settings(
        *("backend=hf", f"hf.model={require_hub_model(WHISPER)}", "hf.min_steps=4", "jobs.nj=1"),
        *("text.language=en", "text.normalise=false"),
        f"inputs.keywords={write_text(tmp_path / 'keywords.txt', 'zyzzyva')}",
    )
    recognizer = train_recognizer([tmp_path / "data"], tmp_path / "model", settings=settings)
    words = recognizer.transcribe(DataDirectory(tmp_path / "data"))[utterance.id]
    assert " ".join(word.text for word in words) == text

    model = load_model(tmp_path / "model/weights")
    config = model.network.generation_config
    assert {" zyzzyva", " Zyzzyva"} < {
        model.tokenizer.decode(ids) for ids, _ in config.sequence_bias
    }
    config.sequence_bias = [(ids, 20 * bias) for ids, bias in config.sequence_bias]
    ((_, samples, _),) = read_utterance_audio([utterance], model.sample_rate)
    assert model.transcribe_batch([samples])[0][0].text.lower() == "zyzzyva"
