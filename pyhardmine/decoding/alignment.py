"""Forced alignment of transcripts, for training and for word times."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from pathlib import Path
from typing import override

from pyhardmine.config.settings import JobSettings
from pyhardmine.data.hypotheses import Word, write_hypotheses
from pyhardmine.data.supervision import TrainingSet
from pyhardmine.data.tables import read_table
from pyhardmine.decoding.acoustic_model import AcousticModel, FeatureTransform
from pyhardmine.decoding.metadata import read_metadata
from pyhardmine.decoding.model_files import validate_phone_sets
from pyhardmine.decoding.search import read_sharded_ctm
from pyhardmine.decoding.segments import SupervisedSegments, load_supervised_segments
from pyhardmine.decoding.shards import (
    SHARD_DIRECTORY,
    Shard,
    configure_shards,
    get_feature_options,
    write_training_shards,
)
from pyhardmine.decoding.skipped import write_skipped_supervision
from pyhardmine.execution.cache import compute_format_1_key
from pyhardmine.execution.scratch import ScratchDirectory, open_scratch_directory
from pyhardmine.execution.step import Step
from pyhardmine.features.store import FeatureCache
from pyhardmine.language.lang import SymbolTable
from pyhardmine.language.subwords import merge_words

ALIGNMENT_DIRECTORY = "align"


def align_shards(scratch_directory: ScratchDirectory, model: AcousticModel) -> None:
    """Align the training shards in `shards`, into `align`.

    Args:
        scratch_directory: Has the shards, and the inputs `lang` and `model`.
        model: The model that the input `model` links to.
    """
    configure_shards(scratch_directory, model)
    if model.feature_transform is FeatureTransform.FMLLR:
        script = "steps/gmm/align.sh"
        options = {}
    else:
        script = "steps/hmm/align.sh"
        options = get_feature_options(model)
    scratch_directory.run_script(
        script, SHARD_DIRECTORY, "lang", "model", ALIGNMENT_DIRECTORY, **options
    )


def align_segments(
    scratch_directory: ScratchDirectory,
    model: AcousticModel,
    data: SupervisedSegments,
    output_directory: Path,
) -> list[Shard]:
    """Write `shards` and `align` in a scratch directory, and return the shards.

    Args:
        scratch_directory: Has the inputs `lang` and `model`.
        model: The model that the input `model` links to.
        data: The segments to align, in the features of that model's front end.
        output_directory: Receives `skipped`, the utterances that did not align.
    """
    scratch_path = scratch_directory.path
    shards = write_training_shards(scratch_path / SHARD_DIRECTORY, data, scratch_path / "lang")
    align_shards(scratch_directory, model)
    write_skipped_utterances(output_directory, data, shards, scratch_path / ALIGNMENT_DIRECTORY)
    return shards


def write_skipped_utterances(
    output_directory: Path,
    data: SupervisedSegments,
    shards: Sequence[Shard],
    alignment_directory: Path,
) -> None:
    """List the supervision that has no alignment. See `write_skipped_supervision`."""
    aligned_segments = (
        shard[key]
        for shard_number, shard in enumerate(shards, 1)
        for key in read_table(alignment_directory / f"ali.{shard_number}.scp")
    )
    reason = "its transcript could not be aligned"
    write_skipped_supervision(output_directory, data, aligned_segments, reason)


def _time_words(
    words: Sequence[str], timed_symbols: Sequence[Word], symbols: SymbolTable
) -> list[Word]:
    """Give each word the time span of the symbols that encode it."""
    offsets = list(accumulate((len(symbols.encode_word(word)) for word in words), initial=0))
    if offsets[-1] != len(timed_symbols):
        raise ValueError(f"Expected {offsets[-1]} timed symbols, but got {len(timed_symbols)}.")
    unscored_symbols = [Word(item.text, item.start, item.duration) for item in timed_symbols]
    return [
        merge_words(word, unscored_symbols[start:end])
        for word, (start, end) in zip(words, pairwise(offsets), strict=True)
    ]


@dataclass(frozen=True, kw_only=True)
class AlignTranscripts(Step):
    """Writes `text`, `ctm` and `skipped` for a data directory's own transcripts."""

    model: AcousticModel
    lang_directory: Path
    features: FeatureCache
    text_path: Path
    job_settings: JobSettings

    @property
    @override
    def title(self) -> str:
        return "Aligning"

    @override
    def run(self) -> None:
        model_directory = self.model.model_directory
        validate_phone_sets(model_directory, self.lang_directory)
        data = load_supervised_segments(
            [TrainingSet(self.features.dataset, self.text_path)],
            self.features.front_end,
            read_metadata(model_directory).sample_rate,
        )
        symbols = SymbolTable(self.lang_directory)
        inputs = {"lang": self.lang_directory, "model": model_directory}
        with open_scratch_directory(
            self.output_directory, self.job_settings, inputs=inputs, resumable=True
        ) as scratch_directory:
            shards = align_segments(scratch_directory, self.model, data, self.output_directory)
            scratch_directory.run_script(
                "steps/hmm/alignments_to_ctm.sh",
                SHARD_DIRECTORY,
                "lang",
                ALIGNMENT_DIRECTORY,
                "words",
                frame_shift=self.model.frame_seconds,
                subwords=str(symbols.has_units).lower(),
            )
            timed_words = read_sharded_ctm(scratch_directory.path / "words")

        # The text comes from the transcript, because out-of-vocabulary words align as <unk>.
        hypotheses = {
            segment.utterance_id: _time_words(segment.words, timed_words[key], symbols)
            for shard in shards
            for key, segment in shard.items()
            if key in timed_words
        }
        write_hypotheses(self.output_directory, hypotheses)

    @override
    def get_format_1_key(self) -> str:
        features_path = self.features.get_cache_key()
        return compute_format_1_key(
            [self.model.model_directory, self.lang_directory, features_path, self.text_path]
        )
