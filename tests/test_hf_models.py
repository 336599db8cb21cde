"""Backend hf: the kinds of pretrained model, their languages, and their limits on tokens."""

import json

import numpy as np
import pytest
import torch
import transformers
from helpers import make_settings, write_noise_audio, write_tables
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import save_file
from test_hf import WHISPER, measure_directory, require_hub_model
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from toy_encoders import write_encoder

from pyhardmine import load_dataset, train_recognizer
from pyhardmine.common.errors import UserError
from pyhardmine.data.hypotheses import Word
from pyhardmine.data.text import Normalizer
from pyhardmine.recognizers.hf.ctc_alphabet import choose_adapter
from pyhardmine.recognizers.hf.inference import decode_utterances
from pyhardmine.recognizers.hf.keyword_bias import KeywordBias
from pyhardmine.recognizers.hf.loading import import_pretrained_model, load_pretrained_model
from pyhardmine.recognizers.hf.pretrained_model import WeightedTranscript
from pyhardmine.recognizers.hf.repetition import MIN_LOOP_TOKENS, find_loop_end
from pyhardmine.recognizers.hf.source import validate_source
from pyhardmine.recognizers.hf.whisper import WhisperModel
from pyhardmine.recognizers.hf.whisper_timestamps import list_alignment_heads
from pyhardmine.recognizers.hf.whisper_tokens import WhisperVocabulary

CPU = torch.device("cpu")
SAMPLE_RATE = 16000
LETTERS = {"<pad>": 0, "<unk>": 1, "|": 2, "A": 3, "B": 4}
NOISE = np.random.default_rng(0).normal(scale=0.1, size=2 * SAMPLE_RATE).astype(np.float32)


def write_letter_tokenizer(directory, vocabulary=LETTERS, **options):
    (directory / "vocab.json").write_text(json.dumps(vocabulary))
    tokenizer = transformers.Wav2Vec2CTCTokenizer(
        directory / "vocab.json", bos_token=None, eos_token=None, **options
    )
    tokenizer.save_pretrained(directory)


def write_ctc_model(directory, model_type="wav2vec2", **options):
    write_encoder(directory, model_type, vocab_size=len(LETTERS), **options)
    transformers.AutoModelForCTC.from_pretrained(directory).save_pretrained(directory)
    write_letter_tokenizer(directory)
    return directory


def write_model_with_language_model(directory):
    write_letter_tokenizer(write_ctc_model(directory), processor_class="Wav2Vec2ProcessorWithLM")


def write_parakeet(directory):
    pieces = ["<unk>", "▁a", "▁b", "a", "b", "<pad>"]
    backend = Tokenizer(models.Unigram([(piece, -1.0) for piece in pieces], unk_id=0))
    backend.pre_tokenizer = pre_tokenizers.Metaspace()
    backend.decoder = decoders.Metaspace()
    tokenizer = transformers.ParakeetTokenizer(
        tokenizer_object=backend, unk_token="<unk>", pad_token="<pad>"
    )
    sizes = dict.fromkeys(["hidden_size", "intermediate_size", "subsampling_conv_channels"], 16)
    config = transformers.ParakeetCTCConfig(
        vocab_size=len(pieces),
        pad_token_id=len(pieces) - 1,
        encoder_config=sizes | {"num_hidden_layers": 1, "num_attention_heads": 2},
    )
    network = transformers.ParakeetForCTC(config)
    for part in (tokenizer, network, transformers.ParakeetFeatureExtractor()):
        part.save_pretrained(directory)


def write_noise_dataset(directory, seconds, text):
    write_noise_audio(directory / "noise.wav", seconds)
    return write_tables(directory / "data", wav_scp=f"u {directory}/noise.wav", text=f"u {text}")


@pytest.fixture(scope="module")
def whisper_model():
    return load_pretrained_model(require_hub_model(WHISPER), Normalizer("hi"), CPU)


def make_vocabulary(whisper_model, language):
    return WhisperVocabulary(
        whisper_model.tokenizer, whisper_model.network.generation_config, Normalizer(language)
    )


def script_decoder(whisper_model, monkeypatch, token_ids):
    """Make greedy decoding of a single clip output `token_ids`, and then the end token."""
    remaining_ids = iter([*token_ids, whisper_model.tokenizer.eos_token_id])

    def force_token(_, logits, __):
        logits[next(remaining_ids)] = 1e4

    monkeypatch.setattr(KeywordBias, "add_to_logits", force_token)
    monkeypatch.setattr(WhisperModel, "_is_fine_tuned", True)  # so that it is decoded only once
    return remaining_ids


@given(
    prefix=st.lists(st.integers(100, 200), max_size=30, unique=True),
    period=st.lists(st.integers(0, 99), min_size=1, max_size=30, unique=True),
)
def test_a_loop_is_found_after_enough_repeats_and_keeps_one_period(prefix, period):
    assert find_loop_end(prefix + period * 3) is None
    assert find_loop_end(prefix + period * MIN_LOOP_TOKENS) == len(prefix + period)


def test_a_script_with_many_tokens_per_second_is_not_truncated(whisper_model, monkeypatch):
    text = "आज सुबह बाज़ार में बहुत भीड़ थी इसलिए हम देर से घर पहुँचे"
    token_ids = whisper_model.tokenizer.encode(f" {text}", add_special_tokens=False)
    assert len(token_ids) > 25 * len(NOISE) / SAMPLE_RATE
    script_decoder(whisper_model, monkeypatch, token_ids)
    (words,) = whisper_model.transcribe_batch([NOISE])
    assert [word.text for word in words] == text.split()


def test_decoding_stops_at_a_loop(whisper_model, monkeypatch):
    token_ids = whisper_model.tokenizer.encode(
        " well" + " thank you" * 100, add_special_tokens=False
    )
    remaining_ids = script_decoder(whisper_model, monkeypatch, token_ids)
    (words,) = whisper_model.transcribe_batch([NOISE])
    assert [word.text for word in words] == ["well", "thank", "you"]
    assert len(list(remaining_ids)) > 100


def test_a_clip_that_fills_the_decoder_is_decoded_in_parts(whisper_model, monkeypatch, tmp_path):
    with monkeypatch.context() as patch:
        script_decoder(whisper_model, patch, range(300, 500))
        assert whisper_model.transcribe_batch([NOISE[: SAMPLE_RATE // 2]]) == [None]

    def transcribe_short_clips(clips):
        return [[Word("a", 0, 1, 1)] if len(clip) < 14 * SAMPLE_RATE else None for clip in clips]

    monkeypatch.setattr(whisper_model, "transcribe_batch", transcribe_short_clips)
    utterances = measure_directory(write_noise_dataset(tmp_path, 20, "a"))
    first_word, second_word = decode_utterances(whisper_model, utterances)["u"]
    assert first_word.start == 0
    assert 20 / 3 < second_word.start < 40 / 3


@pytest.mark.parametrize(("language", "expected_code"), [("nb", "no"), ("jv", "jw"), ("fil", "tl")])
def test_standard_language_codes_map_to_whispers(whisper_model, language, expected_code):
    prompt = make_vocabulary(whisper_model, language).make_prompt()
    assert whisper_model.tokenizer.decode(prompt[1]) == f"<|{expected_code}|>"


def test_digits_are_suppressed_only_where_transcripts_spell_numbers(whisper_model):
    digit_id = whisper_model.tokenizer.convert_tokens_to_ids("7")
    assert digit_id in make_vocabulary(whisper_model, "en").list_suppressed_tokens()
    assert digit_id not in make_vocabulary(whisper_model, "sw").list_suppressed_tokens()


def test_a_distilled_model_ignores_its_parents_alignment_heads(whisper_model, monkeypatch):
    monkeypatch.setattr(whisper_model.network.config, "decoder_layers", 2)
    assert {layer for layer, _ in list_alignment_heads(whisper_model.network)} == {1}


@pytest.mark.slow
def test_adapters_teach_whisper_a_language_that_it_lacks(tmp_path):
    dataset = load_dataset(write_noise_dataset(tmp_path, 1, "mwana obia"))
    settings = make_settings(
        "backend=hf",
        "text.language=mdw",
        f"hf={{model: {require_hub_model(WHISPER)}, min_steps: 15, adapter_rank: 4}}",
        "jobs.nj=1",
    )
    recognizer = train_recognizer([dataset], tmp_path / "model", settings=settings)
    assert [word.text for word in recognizer.transcribe(dataset)["u"]] == ["mwana", "obia"]
    weights_directory = tmp_path / "model/weights"
    generation_config = transformers.GenerationConfig.from_pretrained(weights_directory)
    assert generation_config.language in generation_config.lang_to_id
    config = json.loads((weights_directory / "config.json").read_text())
    assert (config["source_model"], len(config["source_revision"])) == (WHISPER, 40)
    original, adapted = (
        transformers.WhisperForConditionalGeneration.from_pretrained(source).model.encoder.layers[0]
        for source in (WHISPER, weights_directory)
    )
    assert torch.linalg.matrix_rank(adapted.fc1.weight - original.fc1.weight, rtol=0.001) == 4
    assert torch.equal(adapted.fc1.bias, original.fc1.bias)


def test_an_english_whisper_and_a_model_without_a_head_are_refused(tmp_path):
    english_model = write_encoder(tmp_path / "whisper", "whisper")
    transformers.GenerationConfig(is_multilingual=False).save_pretrained(english_model)
    validate_source(str(english_model), "en")
    with pytest.raises(UserError, match="only English"):
        validate_source(str(english_model), "es")
    with pytest.raises(UserError, match=r"no CTC head.*--encoder"):
        validate_source(str(write_encoder(tmp_path / "encoder", "wav2vec2")), "en")


@pytest.mark.parametrize(
    "write_model",
    [
        write_ctc_model,
        write_model_with_language_model,
        write_parakeet,
        lambda directory: write_ctc_model(directory, "wav2vec2-bert"),
    ],
)
def test_each_kind_of_ctc_model_decodes_aligns_trains_and_reloads(write_model, tmp_path):
    write_model(tmp_path / "source")
    model = import_pretrained_model(str(tmp_path / "source"), Normalizer("en"), CPU)
    words = ["ab", "ba", "a"]
    assert model.can_align(words, 2)
    assert not model.can_align(words * 20, 2)
    (aligned_words,) = model.transcribe_batch([NOISE], [words])
    assert [word.text for word in aligned_words] == words
    assert 0 < aligned_words[-1].start + aligned_words[-1].duration < 2.1
    model.prepare_training([words], NOISE, make_settings().hf)
    assert 0 < model.compute_loss([NOISE], [WeightedTranscript(words, [1, 1, 1])]) < torch.inf

    model.save_weights(tmp_path / "saved")
    reloaded = load_pretrained_model(str(tmp_path / "saved"), Normalizer("en"), CPU)
    assert reloaded.transcribe_batch([NOISE]) == model.transcribe_batch([NOISE])
    assert transformers.AutoProcessor.from_pretrained(tmp_path / "saved").tokenizer


def test_a_ctc_model_gains_the_letters_that_it_lacks_and_keeps_its_own(tmp_path):
    source = write_ctc_model(tmp_path / "source")
    model = import_pretrained_model(str(source), Normalizer("cs"), CPU)
    original_weights = model.network.lm_head.weight.clone()
    model.prepare_training([["ža", "bß"]], NOISE, make_settings().hf)
    assert torch.equal(model.network.lm_head.weight[: len(LETTERS)], original_weights)
    model.compute_loss([NOISE], [WeightedTranscript(["ža"], [1])]).backward()
    assert model.network.lm_head.bias.grad[model.tokenizer.convert_tokens_to_ids("ž")] != 0

    model.save_weights(tmp_path / "saved")
    tokenizer = load_pretrained_model(str(tmp_path / "saved"), Normalizer("cs"), CPU).tokenizer
    assert tokenizer.encode("ab ßž") == [3, 4, 2, 5, 6]


def test_mms_uses_the_adapter_and_the_alphabet_of_the_language(tmp_path):
    source = write_ctc_model(tmp_path / "mms", adapter_attn_dim=4, do_stable_layer_norm=True)
    spanish_letters = {"<pad>": 0, "<unk>": 1, "|": 2, "a": 3, "o": 4, "ñ": 5}
    write_letter_tokenizer(source, {"eng": LETTERS, "spa": spanish_letters}, target_lang="eng")
    config = transformers.AutoConfig.from_pretrained(source, vocab_size=len(spanish_letters))
    adapter = dict(transformers.AutoModelForCTC.from_config(config)._get_adapters())
    adapter["lm_head.bias"] = torch.tensor([0, 0, 0, 0, 0, 100.0])
    save_file(adapter, source / "adapter.spa.safetensors")

    import_pretrained_model(str(source), Normalizer("es"), CPU).save_weights(tmp_path / "saved")
    model = load_pretrained_model(str(tmp_path / "saved"), Normalizer("es"), CPU)
    assert [word.text for word in model.transcribe_batch([NOISE])[0]] == ["ñ"]


def test_an_adapter_must_be_unambiguous():
    names = ["eng", "srp-script_latin", "srp-script_cyrillic", "urd-script_arabic"]
    assert choose_adapter(names, "ur") == "urd-script_arabic"
    assert choose_adapter(names, "srp-script_latin") == "srp-script_latin"
    for language, message in [("sr", "several"), ("fr", "no adapter"), (None, "--language")]:
        with pytest.raises(UserError, match=message):
            choose_adapter(names, language)
