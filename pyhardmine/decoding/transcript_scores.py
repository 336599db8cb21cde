"""The likelihood of given transcripts under an acoustic model, by forced alignment."""

import math
from collections.abc import Iterable, Sequence
from pathlib import Path

from msgspec.structs import replace
from rapidfuzz import process
from rapidfuzz.distance import Indel

from pyhardmine.config.settings import JobSettings
from pyhardmine.data.data_directory import DataDirectory
from pyhardmine.data.supervision import Span
from pyhardmine.data.tables import read_table
from pyhardmine.data.tags import RESERVED_SYMBOLS, remove_tags
from pyhardmine.decoding.acoustic_model import AcousticModel
from pyhardmine.decoding.metadata import read_metadata
from pyhardmine.decoding.segments import SupervisedSegments, merge_spans
from pyhardmine.decoding.shards import (
    SHARD_DIRECTORY,
    configure_shards,
    get_feature_options,
    write_training_shards,
)
from pyhardmine.execution.scratch import open_scratch_directory
from pyhardmine.features.store import FeatureCache
from pyhardmine.language.lang import SymbolTable


def _find_substitutes(words: Iterable[str], symbols: SymbolTable) -> dict[str, str]:
    """Map each word that the dictionary lacks to the one that is spelled most like it.

    The alternative, <unk>, fits a rare name as badly as it fits random letters.
    """
    if symbols.has_units:
        return {}
    vocabulary = remove_tags(sorted(symbols.ids.keys() - RESERVED_SYMBOLS))
    substitutes = {}
    for word in set(words) - symbols.ids.keys():
        if match := process.extractOne(word, vocabulary, scorer=Indel.normalized_similarity):
            substitutes[word] = match[0]
    return substitutes


def score_spans(
    model: AcousticModel,
    lang_directory: Path,
    dataset: DataDirectory,
    spans: Sequence[Span],
    output_directory: Path,
    job_settings: JobSettings,
) -> list[float]:
    """Return the log-likelihood of each span's words, or -inf if they do not fit its frames.

    Spans may overlap. Only the scores of spans with the same interval are comparable.
    """
    sample_rate = read_metadata(model.model_directory).sample_rate
    feature_index = FeatureCache(dataset, model.front_end).read_index(sample_rate)
    substitutes = _find_substitutes(
        (word for span in spans for word in span.words), SymbolTable(lang_directory)
    )
    segments = [
        merge_spans(
            feature_index,
            [replace(span, words=tuple(substitutes.get(word, word) for word in span.words))],
        )
        for span in spans
    ]
    data = SupervisedSegments(
        segments=[segment for segment in dict.fromkeys(segments) if segment is not None],
        utterance_ids={span.utterance_id for span in spans},
        sample_rate=sample_rate,
        frame_seconds=model.front_end.frame_seconds,
    )
    if not data.segments:
        return [-math.inf] * len(spans)

    inputs = {"lang": lang_directory, "model": model.model_directory}
    with open_scratch_directory(output_directory, job_settings, inputs=inputs) as scratch_directory:
        scratch_path = scratch_directory.path
        shards = write_training_shards(scratch_path / SHARD_DIRECTORY, data, scratch_path / "lang")
        configure_shards(scratch_directory, model)
        scratch_directory.run_script(
            "steps/hmm/score_transcripts.sh",
            SHARD_DIRECTORY,
            "lang",
            "model",
            "scores",
            **get_feature_options(model),
        )
        scores = {
            shard[key]: float(score)
            for shard_number, shard in enumerate(shards, 1)
            for key, score in read_table(scratch_path / f"scores/scores.{shard_number}").items()
        }
    return [scores.get(segment, -math.inf) if segment else -math.inf for segment in segments]
