"""Export of supervised audio for other toolkits."""

import json

import pytest
import soundfile
from helpers import make_settings, run_command, write_noise_audio, write_text

from pyhardmine.annotation.excerpts import Excerpt
from pyhardmine.annotation.ledger import Ledger
from pyhardmine.annotation.records import AnnotationTask
from pyhardmine.data.data_directory import write_data_directory
from pyhardmine.data.sources import make_converter_source
from pyhardmine.data.supervision import Origin, Span, write_supervision
from pyhardmine.data.tables import read_table
from pyhardmine.data.utterances import Utterance
from pyhardmine.data.validation import find_violations
from pyhardmine.formats.manifests import read_manifest


def write_example_export(directory):
    """Export one channel of a call, in which a human transcript overrides a pseudo-label."""
    audio_path = write_noise_audio(directory / "call.flac", 4, channel_count=2)
    source = make_converter_source(audio_path, 1)
    pool = {
        "test": Utterance("test", "s-1", "call", source, start=0, end=1, duration=1),
        "b": Utterance("b", "s-1", "call", source, start=1.5, end=3.5, duration=2.0),
    }
    write_data_directory(directory / "pool", pool)
    spans = [
        Span("test", 0, 1, ("wrong",), Origin.AUTOMATIC),
        Span("b", 0, 0.5, ("pay", "my"), Origin.AUTOMATIC),
        Span("b", 0.5, 1, ("bill",), Origin.AUTOMATIC, weight=0.5),
        Span("b", 1.5, 2, ("now",), Origin.AUTOMATIC),
    ]
    write_supervision(directory / "selected.jsonl", spans)
    ledger = Ledger(directory / "labels")
    excerpts = [Excerpt.from_utterance(pool["test"])]
    batch = ledger.create_batch(AnnotationTask.TRANSCRIBE, excerpts, {}, make_settings().mining)
    (clip,) = batch.clips
    sheet_path = write_text(directory / "answers.csv", f"id,transcript / {clip.id},=1+1 Typed.")
    ledger.import_answers(sheet_path)
    run_command(
        "local/export_data.py", "--supervision=selected.jsonl", "pool", "out", cwd=directory
    )
    return directory / "out"


def test_export_has_origins_weights_and_the_selected_audio(tmp_path):
    output_directory = write_example_export(tmp_path)
    lines = (output_directory / "nemo.jsonl").read_text().splitlines()
    rows = [json.loads(line) for line in lines]
    assert [(row["text"], row["origin"], row["weight"]) for row in rows] == [
        ("=1+1 typed", "human", 1.0),
        ("pay my bill", "automatic", 0.75),
        ("now", "automatic", 1),
    ]
    assert rows[1]["word_weights"] == [1, 1, 0.5]

    recording_samples, _ = soundfile.read(tmp_path / "call.flac")
    exported_samples, _ = soundfile.read(rows[2]["audio_filepath"])
    assert exported_samples == pytest.approx(recording_samples[48000:56000, 1], abs=1e-4)

    assert find_violations(output_directory / "kaldi", require_features=False) == []
    origins = read_table(output_directory / "kaldi/utt2origin")
    assert sorted(origins.values()) == ["automatic", "automatic", "human"]
    for name in ("nemo.jsonl", "lhotse_cuts.jsonl"):
        utterances = read_manifest(output_directory / name, output_directory)
        texts = [utterance.text for utterance in utterances.values()]
        assert texts == ["=1+1 typed", "pay my bill", "now"]


def test_export_rejects_a_directory_with_other_files(tmp_path):
    write_example_export(tmp_path)
    write_text(tmp_path / "existing/audio/original.wav", "audio")
    result = run_command("local/export_data.py", "pool", "existing", status=1, cwd=tmp_path)
    assert "no earlier export" in result.stderr
