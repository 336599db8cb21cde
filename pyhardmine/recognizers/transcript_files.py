"""Turning a transcription into one file for each recording, with calibrated word confidences."""

import logging
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from pyhardmine.common.errors import UserError
from pyhardmine.common.files import compute_file_digest
from pyhardmine.common.messages import format_names
from pyhardmine.confidence.calibrator import CALIBRATOR_FILE, read_calibrator
from pyhardmine.confidence.inputs import ConfidenceInputs
from pyhardmine.data.audio import measure_audio
from pyhardmine.data.data_directory import DataDirectory
from pyhardmine.data.hypotheses import HypothesisSet, read_hypotheses
from pyhardmine.data.sources import parse_source
from pyhardmine.data.tables import read_table, write_table
from pyhardmine.data.utterances import Utterance, Utterances, group_by_recording
from pyhardmine.decoding.metadata import COMBINATION_FILE
from pyhardmine.formats.transcript_export import (
    Segment,
    Transcript,
    arrange_segments,
    get_transcript_file_name,
    write_transcript,
)
from pyhardmine.recognizers.protocols import Recognizer
from pyhardmine.recognizers.transcription import DECODE_DIRECTORY_NAME, PREPARED_COPY_NAME
from pyhardmine.recognizers.transcription_input import Media

logger = logging.getLogger(__name__)

_DIGESTS_FILE = ".transcripts"
"""The digest of each file that was written, by which a user's own or corrected files are known."""


def _read_digests(output_directory: Path) -> dict[str, str]:
    path = output_directory / _DIGESTS_FILE
    return read_table(path) if path.exists() else {}


def validate_no_overwriting(
    output_directory: Path, recording_ids: Iterable[str], formats: Collection[str]
) -> None:
    """Raise a `UserError` if a file to be written exists, and is not an unedited earlier output."""
    digests = _read_digests(output_directory)
    names = [get_transcript_file_name(key, name) for key in recording_ids for name in formats]
    foreign_names = [
        name
        for name in names
        if (output_directory / name).exists()
        and compute_file_digest(output_directory / name) != digests.get(name)
    ]
    if foreign_names:
        raise UserError(
            f"{output_directory} has {format_names(foreign_names)}, which you wrote or edited, and "
            "which would be lost. Choose another output directory."
        )


def _calibrate_scores(hypotheses: HypothesisSet, model_directory: Path) -> HypothesisSet | None:
    """Return hypotheses whose scores are P(word is correct), or None if the model cannot."""
    if (model_directory / COMBINATION_FILE).exists():
        return hypotheses
    if not (model_directory / CALIBRATOR_FILE).exists():
        logger.warning(
            "%s has no %s, so the word scores are not calibrated. local/evaluate.py writes a "
            "model that has one.",
            model_directory,
            CALIBRATOR_FILE,
        )
        return None
    return read_calibrator(model_directory).predict_word_confidences(ConfidenceInputs(hypotheses))


def _list_recordings(utterances_by_recording: dict[str, list[Utterance]]) -> list[Media]:
    media = []
    for recording_id, utterances in utterances_by_recording.items():
        source = utterances[0].source
        path = parse_source(source).path
        duration = measure_audio(source).duration
        media.append(Media(recording_id, str(path) if path else None, duration, [recording_id]))
    return media


def write_transcript_files(
    recognizer: Recognizer,
    output_directory: Path,
    media: Sequence[Media] | None,
    formats: Collection[str],
) -> None:
    """Write each format for what `TranscribeDataset` left in a directory.

    Args:
        recognizer: The model that decoded or aligned.
        output_directory: That step's output.
        media: The files to describe. By default, each recording.
        formats: See `write_transcript`.
    """
    dataset = DataDirectory(output_directory / PREPARED_COPY_NAME)
    utterances: Utterances = {} if dataset.is_empty else dataset.utterances
    hypotheses = read_hypotheses(output_directory / DECODE_DIRECTORY_NAME)
    calibrated = None
    if not np.isnan(hypotheses.scores).all():  # an alignment has no scores
        calibrated = _calibrate_scores(hypotheses, recognizer.model_directory)
    hypotheses = calibrated or hypotheses
    by_recording = group_by_recording(utterances.values())

    def make_segment(utterance: Utterance) -> Segment:
        words = hypotheses.get(utterance.id, [])
        shifted_words = [replace(word, start=utterance.start + word.start) for word in words]
        return Segment(utterance.speaker, utterance.start, utterance.resolved_end, shifted_words)

    normalizer = recognizer.metadata.normalizer
    digests = _read_digests(output_directory)
    try:
        for file in _list_recordings(by_recording) if media is None else media:
            segments = [
                make_segment(utterance)
                for key in file.recording_ids
                for utterance in by_recording.get(key, ())
            ]
            transcript = Transcript(
                name=file.name,
                duration=file.duration,
                segments=arrange_segments(segments),
                media_path=Path(file.path) if file.path else None,
                normalizer=normalizer,
                is_calibrated=calibrated is not None,
            )
            for format_name in formats:
                path = output_directory / get_transcript_file_name(file.name, format_name)
                write_transcript(path, transcript, format_name)
                digests[path.name] = compute_file_digest(path)
    finally:
        write_table(output_directory / _DIGESTS_FILE, digests)
