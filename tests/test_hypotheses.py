"""`HypothesisSet`, and reading it from decode directories and CTM files."""

import tracemalloc

import pytest
from helpers import make_utterance, make_words, write_tables, write_text

from pyhardmine.common.errors import UserError
from pyhardmine.data.hypotheses import (
    HypothesisSet,
    Word,
    load_hypotheses,
    read_hypotheses,
    read_hypothesis_shards,
    write_hypotheses,
)

HYPOTHESES = {
    "u1": [Word("pay", 0.0, 0.5, 0.75), Word("now", 0.5, 0.25)],
    "u2": [],
    "u3": [Word("yes", 1.0, 0.5, 1.0)],
}
UTTERANCES = {utterance_id: make_utterance(utterance_id, 2.0) for utterance_id in HYPOTHESES}


def write_decode_directory(directory, utterance_count):
    """Write hypotheses of 0 to 39 words each."""
    hypotheses = {
        f"u{index:05d}": make_words("word " * (index % 40)) for index in range(utterance_count)
    }
    write_hypotheses(directory, hypotheses)


def measure_peak_bytes(function):
    tracemalloc.start()
    try:
        function()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_hypothesis_set_equals_the_mapping_it_was_built_from():
    hypotheses = HypothesisSet.from_mapping(HYPOTHESES)
    assert hypotheses == HYPOTHESES
    assert hypotheses.nonempty_ids == ["u1", "u3"]
    assert hypotheses.transcripts == {"u1": ["pay", "now"], "u2": [], "u3": ["yes"]}
    assert hypotheses.select_utterances(["u3", "u1"]).texts.tolist() == ["yes", "pay", "now"]
    assert [list(shard) for shard in hypotheses.iterate_shards(shard_size=2)] == [
        ["u1", "u2"],
        ["u3"],
    ]
    assert HypothesisSet.from_mapping({}) == {}


def test_load_hypotheses_accepts_a_decode_directory_or_a_ctm_file(tmp_path):
    write_hypotheses(tmp_path, HYPOTHESES)
    assert load_hypotheses(str(tmp_path), UTTERANCES) == HYPOTHESES
    assert load_hypotheses(tmp_path / "ctm", UTTERANCES) == HYPOTHESES
    assert read_hypotheses(tmp_path, {"u2", "u3"}) == {"u2": [], "u3": HYPOTHESES["u3"]}


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("missing", "does not exist"),
        (".", "not a decode directory: it lacks ctm, text"),
        ("whisper.json", r"import_hypotheses\.py converts"),
        ("recordings.ctm", "hypotheses for call7, which the data lacks"),
    ],
)
def test_load_hypotheses_rejects_other_input(tmp_path, name, message):
    write_text(tmp_path / "whisper.json", "{}")
    write_text(tmp_path / "recordings.ctm", "call7 A 0 0.5 hello")
    with pytest.raises(UserError, match=message):
        load_hypotheses(tmp_path / name, UTTERANCES)


@pytest.mark.parametrize("shard_size", [1, 7, 5000])
def test_streamed_shards_equal_in_memory_shards(tmp_path, shard_size):
    write_decode_directory(tmp_path, 801)  # Several blocks, ending with an empty hypothesis.
    expected = list(read_hypotheses(tmp_path).iterate_shards(shard_size=shard_size))
    assert list(read_hypothesis_shards(tmp_path, shard_size=shard_size)) == expected


@pytest.mark.parametrize(
    "ctm",
    [
        "u2 1 0 1 c / u1 1 1 1 b / u1 1 0 1 a",
        ";; comment / u1 1 1 1 b /  / u1 1 0 1 a / u2 1 0 1 c",
    ],
)
def test_shards_are_sorted_whatever_the_line_order(tmp_path, ctm):
    write_tables(tmp_path, text="u1 a b / u2 c", ctm=ctm)
    shards = read_hypothesis_shards(tmp_path, shard_size=1)
    assert [shard.transcripts for shard in shards] == [{"u1": ["a", "b"]}, {"u2": ["c"]}]


def test_streaming_does_not_hold_every_word_in_memory(tmp_path):
    write_decode_directory(tmp_path, 12_000)
    shards = read_hypothesis_shards(tmp_path, shard_size=100)
    streaming_bytes = measure_peak_bytes(lambda: sum(map(len, shards)))
    assert streaming_bytes < measure_peak_bytes(lambda: read_hypotheses(tmp_path)) / 2
