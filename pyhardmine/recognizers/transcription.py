"""Running a recognizer on a user's data directory, which is left unchanged."""

import logging
import math
import shutil
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, override

from pyhardmine.acoustic.encoder.reference import REFERENCE_FILE
from pyhardmine.common.errors import UserError
from pyhardmine.common.messages import format_names
from pyhardmine.config.settings import JobSettings, SearchSettings
from pyhardmine.data.data_directory import DataDirectory
from pyhardmine.data.hypotheses import copy_hypotheses, read_hypotheses, write_hypotheses
from pyhardmine.data.measurement import MAX_UTTERANCE_SECONDS, MeasuredDataset, measure_utterances
from pyhardmine.data.sources import get_audio_signatures
from pyhardmine.data.table_set import CHANNEL_TABLE
from pyhardmine.data.tables import read_table, write_table
from pyhardmine.execution.cache import compute_format_1_key
from pyhardmine.execution.executor import run_in_child_process
from pyhardmine.execution.process import is_process_tuned
from pyhardmine.execution.resources import is_local_launcher
from pyhardmine.execution.step import KeyedBy, Step, run_step
from pyhardmine.recognizers.long_utterances import (
    join_hypotheses,
    merge_segments,
    needs_whole_sentences,
    split_long_utterances,
)
from pyhardmine.recognizers.preparation import write_normalized_copy
from pyhardmine.recognizers.protocols import Recognizer

logger = logging.getLogger(__name__)

PREPARED_COPY_NAME = ".data"
DECODE_DIRECTORY_NAME = ".decode"


def _log_narrowband_audio(dataset: MeasuredDataset, model_sample_rate: int) -> None:
    names = [name for name, rate in dataset.sample_rates.items() if rate < model_sample_rate]
    if names:
        logger.warning(
            "The model was trained at %d Hz, and the audio of %s has a lower rate, so expect more "
            "errors. For telephone speech, train with --set features.sample_rate=8000.",
            model_sample_rate,
            format_names(names),
        )


def _should_isolate_encoder(recognizer: Recognizer, job_settings: JobSettings) -> bool:
    """Return whether a command would import torch for features, and hold it while Kaldi decodes.

    A user's own program imports it instead, once for all of its calls.
    """
    has_encoder = (recognizer.model_directory / REFERENCE_FILE).exists()
    return (
        has_encoder
        and recognizer.lang_directory is not None
        and is_local_launcher(job_settings)
        and is_process_tuned()
        and find_spec("torch") is not None
    )


def _list_input_tables(dataset: DataDirectory) -> list[Path]:
    other_tables = [dataset.path / "text", dataset.path / CHANNEL_TABLE]
    return dataset.audio_table_paths + other_tables


def _get_dataset_key(dataset: DataDirectory) -> object:
    return [_list_input_tables(dataset), get_audio_signatures([dataset.path], Path())]


@dataclass(frozen=True, kw_only=True)
class TranscribeDataset(Step):
    """Writes `text`, `ctm` and `skipped`, by way of a prepared copy of the data directory.

    Attributes:
        align: Align the data directory's transcripts, instead of decoding.
    """

    recognizer: Recognizer
    dataset: Annotated[DataDirectory, KeyedBy(_get_dataset_key)]
    search_settings: SearchSettings
    align: bool
    job_settings: JobSettings

    @override
    def run(self) -> None:
        metadata = self.recognizer.metadata
        measured = MeasuredDataset()
        if not self.dataset.is_empty:
            max_seconds = MAX_UTTERANCE_SECONDS if self.align else math.inf
            measured = measure_utterances(self.dataset, self.dataset.path, Path.cwd(), max_seconds)
        _log_narrowband_audio(measured, metadata.sample_rate)
        utterances = measured.utterances
        segments = {} if self.align else split_long_utterances(utterances)
        if needs_whole_sentences(self.recognizer):
            segments = {key: merge_segments(parts) for key, parts in segments.items()}
        measured.utterances = {
            part.id: part
            for key, whole in utterances.items()
            for part in segments.get(key, [whole])
        }
        prepared_dataset = write_normalized_copy(
            measured, metadata.normalizer, self.output_directory / PREPARED_COPY_NAME
        )

        result_directory = self.output_directory / DECODE_DIRECTORY_NAME
        self._run_recognizer(prepared_dataset, result_directory)
        copy_hypotheses(result_directory, self.output_directory)
        if segments:
            hypotheses = join_hypotheses(read_hypotheses(result_directory), utterances, segments)
            write_hypotheses(self.output_directory, hypotheses)
        skipped = read_table(result_directory / "skipped") | measured.skipped
        write_table(self.output_directory / "skipped", skipped)

    def _run_recognizer(self, dataset: DataDirectory, result_directory: Path) -> None:
        if dataset.is_empty:
            shutil.rmtree(result_directory, ignore_errors=True)
            write_hypotheses(result_directory, {})
            write_table(result_directory / "skipped", {})
            return
        if _should_isolate_encoder(self.recognizer, self.job_settings):
            student = self.recognizer.get_trainable_model()
            call = partial(student.prepare_features, dataset)
            run_in_child_process(call, dataset.path, self.job_settings)
        self.recognizer.prepare_features(dataset)  # which skips what the child process computed
        if self.align:
            self.recognizer.align(dataset, result_directory)
        else:
            self.recognizer.decode(
                dataset,
                result_directory,
                search_settings=self.search_settings,
                weights=self.recognizer.metadata.weights,
            )

    @override
    def get_format_1_key(self) -> str:
        model_paths = [self.recognizer.model_directory, self.recognizer.lang_directory]
        signatures = get_audio_signatures([self.dataset.path], Path())
        return compute_format_1_key(
            [*model_paths, *_list_input_tables(self.dataset)],
            [self.align, self.search_settings, signatures],
        )


def validate_output_directory(output_directory: Path, input_path: Path) -> None:
    """Raise a `UserError` if writing a transcription there would lose a data directory's text."""
    is_prepared_copy = input_path.resolve() == (output_directory / PREPARED_COPY_NAME).resolve()
    if (output_directory / "wav.scp").exists() or is_prepared_copy:
        raise UserError(
            f"{output_directory} is a data directory, whose text would be lost. "
            "Choose another output directory."
        )


def write_transcription(
    recognizer: Recognizer,
    dataset: DataDirectory,
    output_directory: Path,
    search_settings: SearchSettings,
    job_settings: JobSettings,
    *,
    align: bool = False,
) -> None:
    """Validate the directories, and run `TranscribeDataset` unless it is up to date."""
    validate_output_directory(output_directory, dataset.path)
    if align and not (dataset.path / "text").exists():
        raise UserError(f"{dataset.path} has no text to align. Add the file, or drop --align.")
    run_step(
        TranscribeDataset(
            output_directory=output_directory,
            recognizer=recognizer,
            dataset=dataset,
            search_settings=search_settings,
            align=align,
            job_settings=job_settings,
        )
    )
