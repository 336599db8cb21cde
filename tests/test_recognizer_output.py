"""The output of each supported recognizer, in the layout that its source code writes."""

import json
from pathlib import Path

import pytest
import soxr
from helpers import make_settings, make_utterance, read_prompt, write_text

from pyhardmine.annotation.ledger import Ledger
from pyhardmine.common.errors import UserError
from pyhardmine.common.lazy import import_lazily
from pyhardmine.data.data_directory import write_data_directory
from pyhardmine.data.hypotheses import read_hypotheses
from pyhardmine.data.sources import make_converter_source
from pyhardmine.data.text import make_normalizer, make_text_settings
from pyhardmine.data.utterances import Utterance
from pyhardmine.formats.hypothesis_import import import_hypotheses
from pyhardmine.selection.planning import plan_annotation

transformers = import_lazily("transformers")

UTTERANCES = {"u": make_utterance("u", 4.0, source="/audio/u.wav")}
TIMES = [(1, 1.5), (2, 3)]
WORDS = ["Good", "evening"]


def import_words(directory, content, name="u.json", utterances=UTTERANCES, language="en"):
    """Return each utterance's words as tuples of text, start, end and score."""
    write_data_directory(directory / "data", utterances)
    path = write_text(
        directory / name, content if isinstance(content, str) else json.dumps(content)
    )
    import_hypotheses(
        [path], directory / "data", directory / "out", text_settings=make_text_settings(language)
    )
    return {
        key: [
            (word.text, word.start, round(word.start + word.duration, 2), word.score)
            for word in words
        ]
        for key, words in read_hypotheses(directory / "out").items()
    }


def make_pieces(text_key="word", score_key=None, texts=WORDS, times=TIMES):
    return [
        {text_key: text, "start": start, "end": end} | ({score_key: 0.5} if score_key else {})
        for text, (start, end) in zip(texts, times, strict=True)
    ]


def make_cpp_piece(text, start, end, **fields):
    return {"text": text, "offsets": {"from": start, "to": end}, **fields}


CPP_TOKENS = [
    make_cpp_piece("[_BEG_]", 0, 0, p=0.1),
    make_cpp_piece(" Good", 1000, 1500, p=0.5),
    make_cpp_piece(" even", 2000, 2500, p=0.9),
    make_cpp_piece("ing", 2500, 3000, p=0.5),
    make_cpp_piece(".", 3000, 3500, p=0.1),
]
OUTPUTS = {
    "api": {
        "text": "Good evening.",
        "segments": [{"start": 0, "end": 4, "text": " Good evening."}],
        "words": make_pieces(),
    },
    "nemo": {
        "audio_filepath": "u.wav",
        "text": "no",
        "pred_text_large": "Good evening",
        "word": make_pieces(),
    },
    "transformers": {
        "text": " Good evening.",
        "chunks": [
            {"text": " Good", "timestamp": [1, 1.5]},
            {"text": " evening.", "timestamp": [2, 3]},
        ],
    },
    "nemo_ctm": "u 1 1 0.5 good NA lex NA / u 1 2 1 evening NA lex NA",
    "whisperx_nan": json.dumps({"segments": [{"words": make_pieces(score_key="score")}]}).replace(
        "0.5}", "NaN}"
    ),
    "scored_vosk": " / ".join(
        json.dumps({"result": [piece], "text": piece["word"]}, indent=1)
        for piece in make_pieces(score_key="conf")
    ),
    "scored_timestamped": {
        "segments": [{"text": " Good evening", "words": make_pieces("text", "confidence")}]
    },
    "scored_faster_whisper": [
        {"id": 1, "start": 1, "end": 3, "words": make_pieces(score_key="probability")}
    ],
    "scored_cpp": {
        "result": {"language": "en"},
        "transcription": [make_cpp_piece(" Good evening.", 0, 4000, tokens=CPP_TOKENS)],
    },
}


@pytest.mark.parametrize("program", OUTPUTS)
def test_word_times_and_scores_are_kept(tmp_path, program):
    words = import_words(tmp_path, OUTPUTS[program], "u.ctm" if "ctm" in program else "u.json")
    score = 0.5 if program.startswith("scored") else None
    assert words == {"u": [("good", 1, 1.5, score), ("evening", 2, 3, score)]}
    assert not (tmp_path / "out/untimed").exists()


@pytest.mark.parametrize(
    ("language", "text", "texts", "expected"),
    [
        ("fr", None, [" J", "'ai", " 1", " 000"], [("j'ai", 0, 2), ("mille", 2, 4)]),
        ("fr", "J'ai dit-il", ["J", "ai", "dit", "il"], [("j'ai", 0, 2), ("dit-il", 2, 4)]),
        ("ja", "雨です。", list("雨です。"), [("雨", 0, 1), ("で", 1, 2), ("す", 2, 3)]),
        ("en", None, [" [door", " closing]", " ♪♪", " Hi."], [("hi", 3, 4)]),
    ],
)
def test_pieces_form_the_words_of_the_text(tmp_path, language, text, texts, expected):
    pieces = make_pieces(texts=texts, times=[(index, index + 1) for index in range(4)])
    words = import_words(
        tmp_path, {"segments": [{"text": text, "words": pieces}]}, language=language
    )
    assert [word[:3] for word in words["u"]] == expected


def make_call(*segments):
    return {
        name: Utterance(
            name,
            name,
            f"call-{channel}",
            make_converter_source(Path("/audio/call.wav"), channel),
            start,
            end,
            end - start,
        )
        for name, channel, start, end in segments
    }


def test_each_channel_of_a_ctm_goes_to_its_own_side(tmp_path):
    ctm = "call A 0.2 0.3 good / call B 0.25 0.3 yes / call A 0.6 0.4 evening"
    words = import_words(tmp_path, ctm, "a.ctm", make_call(("a", 0, 0, 2), ("b", 1, 0, 2)))
    assert {key: [word[0] for word in words[key]] for key in words} == {
        "a": ["good", "evening"],
        "b": ["yes"],
    }


def test_nemo_lines_with_offsets_are_matched_to_their_segments(tmp_path):
    lines = [
        json.dumps(
            {"audio_filepath": "call.wav", "offset": offset, "duration": 2, "pred_text": text}
        )
        for offset, text in ((5, "late"), (0, "early"))
    ]
    words = import_words(
        tmp_path, " / ".join(lines), "a.json", make_call(("a", 0, 0, 2), ("b", 0, 5, 7))
    )
    assert words == {"a": [("early", 0, 2, None)], "b": [("late", 0, 2, None)]}


def test_times_past_the_audio_are_clamped_or_dropped(tmp_path, caplog):
    segments = [
        {"start": 0, "end": 7, "text": " Good evening."},
        {"start": 7, "end": 9, "text": " Subscribe!"},
    ]
    words = import_words(tmp_path, {"segments": segments})
    assert words == {"u": [("good", 0, 2, None), ("evening", 2, 4, None)]}
    assert "Discarded 1 word" in caplog.text
    assert "Clamped 1 end time" in caplog.text


@pytest.mark.parametrize(
    ("ctm", "message"),
    [
        ("a 1 2.2 0.2 good", "count from its start"),
        ("", "is empty"),
        ("a 1 900 30 hi", "in seconds"),
    ],
)
def test_an_unusable_ctm_is_refused(tmp_path, ctm, message):
    with pytest.raises(UserError, match=message):
        import_words(tmp_path, ctm, "a.ctm", make_call(("a", 0, 2, 3.5)))


@pytest.mark.parametrize("has_times", [True, False])
def test_no_phrase_is_cut_from_invented_times(tmp_path, has_times):
    utterances = {"u": make_utterance("u", 20.0)}
    words = [
        {"word": f"w{chr(97 + index)}", "score": 0.1 if 7 < index < 11 else 1}
        for index in range(20)
    ]
    if has_times:
        words = [word | {"start": index, "end": index + 0.8} for index, word in enumerate(words)]
    import_words(tmp_path, {"words": words}, utterances=utterances)
    plan = plan_annotation(
        utterances,
        tmp_path / "out",
        Ledger(tmp_path / "labels"),
        budget_hours=0.003 if has_times else 1,
        settings=make_settings(),
    )
    assert {entry.excerpt.is_whole for entry in plan.requests} == {not has_times}


@pytest.mark.slow
def test_real_output_of_the_transformers_pipeline(tmp_path):
    samples = soxr.resample(read_prompt("vm-instructions"), 8000, 16000)
    recognize = transformers.pipeline(
        "automatic-speech-recognition", "openai/whisper-tiny", device="cpu"
    )
    output = recognize(samples, return_timestamps="word", generate_kwargs={"num_beams": 1})
    words = import_words(
        tmp_path, output, utterances={"u": make_utterance("u", len(samples) / 16000)}
    )["u"]
    assert [word[0] for word in words] == make_normalizer(make_text_settings("en"))(output["text"])
    assert len(words) > 10
    assert {word[1] for word in words} >= {chunk["timestamp"][0] for chunk in output["chunks"]}
