"""Data directories: the Python interface, validation, and the tools in utils/."""

import pickle

import pytest
from helpers import read_tree, run_command, write_noise_audio, write_tables, write_text
from hypothesis import given
from hypothesis import strategies as st

from pyhardmine.common.errors import UserError
from pyhardmine.data.data_directory import DataDirectory, load_dataset
from pyhardmine.data.operations import (
    CombinationResult,
    SubsetResult,
    combine_data_directories,
    fix_data_directory,
    subset_by_list,
)
from pyhardmine.data.shards import partition_by_size
from pyhardmine.data.supervision import Origin, Span, TrainingSet, write_supervision
from pyhardmine.data.tables import read_table
from pyhardmine.data.text import make_normalizer, make_text_settings
from pyhardmine.data.utterances import Utterance
from pyhardmine.data.validation import find_violations


@pytest.fixture
def data_directory(tmp_path):
    return write_tables(
        tmp_path / "data",
        wav_scp="r1 one.wav / r2 sox two.flac -t wav - |",
        segments="a-1 r1 0 1 / a-2 r1 1 9 / b-1 r2 0 2 / c-1 r2 2 7",
        utt2spk="a-1 a / a-2 a / b-1 b / c-1 c",
        spk2utt="a a-1 a-2 / b b-1 / c c-1",
        text="a-1 café / a-2 / b-1 yes / c-1 no",
        spk2gender="a f / b m / c f",
    )


def list_violations(directory):
    return find_violations(directory, require_features=False)


def write_unsegmented_directory(directory, source, **tables):
    return write_tables(
        directory, wav_scp=f"d-1 {source}", utt2spk="d-1 d", text="d-1 maybe", **tables
    )


def test_dataset_maps_ids_to_utterances(data_directory):
    write_text(data_directory / "utt2dur", "a-1 1 / a-2 8 / b-1 2 / c-1 5")
    dataset = load_dataset(str(data_directory), require_durations=True)
    assert dataset["a-1"] == Utterance("a-1", "a", "r1", "one.wav", 0, 1, 1, "café")
    assert dataset.transcripts == {"a-1": ["café"], "a-2": [], "b-1": ["yes"], "c-1": ["no"]}
    assert dataset.speakers == read_table(data_directory / "utt2spk")
    assert dataset.total_seconds == 16
    assert dataset.normalizer == make_normalizer(make_text_settings())
    assert [list(shard) for shard in dataset.iterate_shards(3)] == [["a-1", "a-2", "b-1"], ["c-1"]]


def test_dataset_is_parsed_once_and_pickled_as_its_path(data_directory):
    dataset = load_dataset(data_directory)
    write_text(data_directory / "segments", "malformed")
    assert len(dataset) == 4
    unpickled = pickle.loads(pickle.dumps(dataset))
    assert {unpickled} == {dataset}
    with pytest.raises(UserError, match="segments:1: expected"):
        len(unpickled)


def test_digest_depends_only_on_audio_tables(data_directory):
    dataset = DataDirectory(data_directory)
    original_digest = dataset.digest
    write_text(data_directory / "text", "a-1 tea")
    assert dataset.digest == original_digest
    write_text(data_directory / "wav.scp", "r1 three.wav / r2 four.wav")
    assert dataset.digest != original_digest


def test_load_dataset_validates_eagerly(data_directory, tmp_path):
    with pytest.raises(UserError, match=r"has no wav\.scp"):
        load_dataset(tmp_path / "missing")
    with pytest.raises(UserError, match="no duration for a-1"):
        load_dataset(data_directory, require_durations=True)
    (tmp_path / "wav.scp").touch()
    assert load_dataset(tmp_path, allow_empty=True).is_empty
    with pytest.raises(UserError, match="has no utterances"):
        load_dataset(tmp_path)


def test_training_set_reads_transcripts_or_spans(tmp_path):
    dataset = DataDirectory(write_unsegmented_directory(tmp_path, "d.wav", utt2dur="d-1 2"))
    assert TrainingSet(dataset).read_spans() == [Span("d-1", 0, 2, ("maybe",), Origin.HUMAN)]
    spans = [Span("d-1", 0.5, 1.0, ("may",), Origin.AUTOMATIC, word_midpoints=(0.75,))]
    supervision_path = tmp_path / "spans.jsonl"
    write_supervision(supervision_path, spans)
    assert supervision_path.read_text() == (
        '{"utterance":"d-1","start":0.5,"end":1.0,"words":["may"],"origin":"automatic",'
        '"weight":1.0,"middles":[0.75]}\n'
    )
    assert TrainingSet(dataset, supervision_path).read_spans() == spans


def test_validation_requires_features_by_default(data_directory):
    process = run_command("utils/validate_data_dir.sh", data_directory, status=1)
    assert "feats.scp is missing" in process.stderr
    assert "valid" in run_command("utils/validate_data_dir.sh", "--no-feats", data_directory).stdout


@pytest.mark.parametrize(
    ("table", "text", "message"),
    [
        ("utt2spk", "a-1 a x / a-2 a / b-1 b / c-1 c", "utt2spk:1: a-1 should have exactly one"),
        ("utt2spk", "a-1 c / a-2 a / b-1 b / c-1 c", "by speaker disagree"),
        ("text", "a-2 x / a-1 x / b-1 x / c-1 x", "text:2: a-1 should come before a-2"),
        ("text", "a-1 <eps> / a-2 / b-1 / c-1", "text:1"),
        ("text", "a-1 x\r / a-2 / b-1 / c-1", "Windows"),
        ("text", "a-1 x / a-2 / b-1", "text lacks c-1"),
        ("segments", "a-1 r1 -1 1 / a-2 r1 1 9 / b-1 r2 0 2 / c-1 r2 2 7", "segments:1"),
        ("wav.scp", "r1 ~/one.wav / r2 b.wav", "wav.scp:1"),
        ("spk2gender", "a f / b m / c f / d f", "has d, which no utterance uses"),
    ],
)
def test_validation_reports_the_location(data_directory, table, text, message):
    write_text(data_directory / table, text)
    assert message in "\n".join(list_violations(data_directory))


def test_fix_repairs_tables_and_keeps_a_backup(data_directory):
    write_text(data_directory / "text", "\ufeffb-1\tyes\r / a-1 café\r /  / a-1 café / z-9 orphan")
    original_text = (data_directory / "text").read_bytes()
    assert "Kept 2 of 5" in run_command("utils/fix_data_dir.sh", data_directory).stdout
    run_command("utils/fix_data_dir.sh", data_directory)
    assert list_violations(data_directory) == []
    assert read_table(data_directory / "spk2gender") == {"a": "f", "b": "m"}
    assert (data_directory / ".backup/text").read_bytes() == original_text


def test_fix_rejects_conflicting_transcripts(data_directory):
    write_text(data_directory / "text", "a-1 yes / a-1 no")
    original_files = read_tree(data_directory)
    with pytest.raises(UserError, match="text:2"):
        fix_data_directory(data_directory)
    assert read_tree(data_directory) == original_files


@pytest.mark.parametrize(
    ("options", "count", "expected_ids"),
    [
        (["--first"], 1, "a-1"),
        (["--last"], 1, "c-1"),
        (["--shortest"], 2, "a-1 b-1"),
        (["--per-spk"], 1, "a-2 b-1 c-1"),
        (["--speakers"], 1, "c-1"),
        ([], 2, "a-2 c-1"),
    ],
)
def test_subsets_are_valid(data_directory, tmp_path, options, count, expected_ids):
    run_command("utils/subset_data_dir.sh", *options, data_directory, count, tmp_path / "subset")
    assert list(read_table(tmp_path / "subset/text")) == expected_ids.split()
    assert list_violations(tmp_path / "subset") == []


def test_subset_by_list_reports_missing_ids(data_directory, tmp_path, caplog):
    list_path = write_text(tmp_path / "speakers", "a / z")
    result = subset_by_list(data_directory, tmp_path / "subset", list_path, by_speaker=True)
    assert result == SubsetResult(2, frozenset({"z"}))
    assert "lacks z" in caplog.text


def test_split_balances_duration_and_combine_inverts_it(data_directory, tmp_path):
    run_command("utils/split_data.sh", data_directory, 2)
    parts = sorted((data_directory / "split2").iterdir())
    assert [list(read_table(part / "spk2utt")) for part in parts] == [["a"], ["b", "c"]]
    run_command("utils/combine_data.sh", tmp_path / "combined", *parts)
    for path in (tmp_path / "combined").iterdir():
        assert path.read_bytes() == (data_directory / path.name).read_bytes()


def test_too_many_parts_leave_no_partial_split(data_directory):
    assert "--per-utt" in run_command("utils/split_data.sh", data_directory, 4, status=1).stderr
    assert not (data_directory / "split4").exists()


def test_combine_rejects_conflicting_ids(data_directory, tmp_path):
    other = write_tables(tmp_path / "other", wav_scp="r1 else.wav", utt2spk="r1 z")
    with pytest.raises(UserError, match=r"r1 is 'else\.wav' here"):
        combine_data_directories([data_directory, other], tmp_path / "combined")


@pytest.mark.parametrize("source", ["d.wav", "cat d.wav |", "pyhardmine to-wav d.wav |"])
def test_combine_measures_unsegmented_audio(data_directory, tmp_path, source):
    write_noise_audio(tmp_path / "d.wav", seconds=1.25)
    unsegmented = write_unsegmented_directory(tmp_path / "unsegmented", source)
    combined = tmp_path / "combined"
    run_command("utils/combine_data.sh", combined, data_directory, unsegmented, cwd=tmp_path)
    assert read_table(combined / "segments")["d-1"] == "d-1 0 1.250"
    run_command("utils/validate_data_dir.sh", "--no-feats", combined)


@pytest.mark.parametrize("table", ["utt2dur", "reco2dur"])
def test_combine_uses_stored_durations_without_opening_audio(data_directory, tmp_path, table):
    unsegmented = write_unsegmented_directory(tmp_path / "unsegmented", "missing.wav")
    write_text(unsegmented / table, "d-1 2.5")
    result = combine_data_directories([unsegmented, data_directory], tmp_path / "combined")
    assert result.utterance_count == 5
    assert set(result.omitted_tables) == {table, "spk2gender"}
    assert read_table(tmp_path / "combined/segments")["d-1"] == "d-1 0 2.5"
    assert list_violations(tmp_path / "combined") == []


def test_combine_writes_nothing_if_a_duration_is_unavailable(data_directory, tmp_path):
    unsegmented = write_unsegmented_directory(tmp_path / "unsegmented", "missing.wav")
    with pytest.raises(UserError, match=r"d-1 needs a duration.*missing\.wav does not exist"):
        combine_data_directories([data_directory, unsegmented], tmp_path / "combined")
    assert not (tmp_path / "combined").exists()


def test_combine_keeps_unsegmented_data_unsegmented(tmp_path):
    unsegmented = write_unsegmented_directory(tmp_path / "unsegmented", "missing.wav")
    assert combine_data_directories([unsegmented], tmp_path / "copy") == CombinationResult(1, ())
    assert not (tmp_path / "copy/segments").exists()


@given(st.dictionaries(st.text(max_size=4), st.floats(0, 100), min_size=1), st.integers(1, 9))
def test_partition_is_complete_and_balanced(sizes, group_count):
    groups = partition_by_size(sizes, group_count)
    totals = [sum(sizes[key] for key in group) for group in groups]
    assert sorted(key for group in groups for key in group) == sorted(sizes)
    assert all(groups)
    assert max(totals) - min(totals) <= max(sizes.values()) + 1e-6
