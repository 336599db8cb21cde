"""The step that decodes or aligns a data directory, one job per shard."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NamedTuple, cast, override

from pyhardmine.acoustic.encoder.front_ends import make_front_end
from pyhardmine.common.lazy import import_lazily
from pyhardmine.common.messages import format_count, format_duration
from pyhardmine.config.settings import JobSettings
from pyhardmine.data.data_directory import DataDirectory
from pyhardmine.data.hypotheses import Word, write_hypotheses
from pyhardmine.data.sources import get_audio_signatures
from pyhardmine.data.tables import write_table
from pyhardmine.data.text import Normalizer
from pyhardmine.data.utterances import Utterance
from pyhardmine.decoding.metadata import read_metadata
from pyhardmine.execution.cache import compute_format_1_key
from pyhardmine.execution.executor import map_shards
from pyhardmine.execution.process import release_freed_memory
from pyhardmine.execution.step import KeyedBy, Step
from pyhardmine.features.store import FeatureCache
from pyhardmine.recognizers.audio_shards import get_audio_key, make_shards
from pyhardmine.recognizers.hf.shared_model import fetch_weights, find_shared_encoder

if TYPE_CHECKING:
    from pyhardmine.recognizers.hf import inference, loading, shared_inference
    from pyhardmine.recognizers.hf.pretrained_model import PretrainedModel
    from pyhardmine.recognizers.hf.whisper import WhisperModel
else:
    inference = import_lazily("pyhardmine.recognizers.hf.inference")
    loading = import_lazily("pyhardmine.recognizers.hf.loading")
    shared_inference = import_lazily("pyhardmine.recognizers.hf.shared_inference")

logger = logging.getLogger(__name__)


def write_skipped_utterances(output_directory: Path, reasons: Mapping[str, str]) -> None:
    """Write `skipped`, the reason for each utterance id, and log their number."""
    skipped_path = output_directory / "skipped"
    write_table(skipped_path, reasons)
    if reasons:
        count = format_count(len(reasons), "utterance")
        logger.info("  %s could not be used: see %s.", count, skipped_path)


@dataclass(kw_only=True)
class _ShardTranscriber:
    """Loads the model at its first shard, so that the shards of one process share it.

    Attributes:
        shared_layer_count: The number of encoder layers whose output is cached, if any.
    """

    weights_directory: Path
    normalizer: Normalizer
    shared_layer_count: int
    job_settings: JobSettings
    align: bool

    def transcribe_shard(self, shard: _Shard) -> dict[str, list[Word]]:
        with loading.configure_libraries(self.job_settings):
            if self.align:
                return inference.align_utterances(self._model, shard.utterances)
            if self.shared_layer_count:
                return self._shared_decoder.decode_utterances(*shard)
            return inference.decode_utterances(self._model, shard.utterances)

    @cached_property
    def _model(self) -> PretrainedModel:
        with loading.configure_libraries(self.job_settings) as device:
            return loading.load_inference_model(self.weights_directory, self.normalizer, device)

    @cached_property
    def _shared_decoder(self) -> shared_inference.SharedDecoder:
        return shared_inference.SharedDecoder(
            cast("WhisperModel", self._model), self.shared_layer_count
        )


class _Shard(NamedTuple):
    utterances: Sequence[Utterance]
    feature_entries: Mapping[str, str]


@dataclass(frozen=True, kw_only=True)
class RunPretrainedModel(Step):
    """Writes `text`, `ctm` and `skipped`.

    Attributes:
        text_path: The data directory's own `text`, to align it; or None, to decode.
    """

    model_directory: Path
    dataset: Annotated[DataDirectory, KeyedBy(get_audio_key)]
    text_path: Path | None
    job_settings: JobSettings

    @property
    @override
    def title(self) -> str | None:
        return None if self.text_path is None else "Aligning"

    @override
    def run(self) -> None:
        dataset = self.dataset
        dataset.validate_durations()
        align = self.text_path is not None
        if not align:
            logger.info("  decoding %s, %s", dataset.path, format_duration(dataset.total_seconds))
        metadata = read_metadata(self.model_directory)
        shards = [_Shard(utterances, {}) for utterances in make_shards(dataset)]
        reference = find_shared_encoder(self.model_directory)
        if reference is not None:
            features = FeatureCache(dataset, make_front_end(reference))
            entries = features.read_index(metadata.sample_rate).feature_entries
            shards = [
                _Shard(
                    utterances, {utterance.id: entries[utterance.id] for utterance in utterances}
                )
                for utterances, _ in shards
            ]
        transcriber = _ShardTranscriber(
            weights_directory=fetch_weights(self.model_directory),
            normalizer=metadata.normalizer,
            shared_layer_count=reference.layers if reference else 0,
            job_settings=self.job_settings,
            align=align,
        )
        hypotheses: dict[str, list[Word]] = {}
        for shard_hypotheses in map_shards(
            transcriber.transcribe_shard,
            shards,
            self.output_directory,
            self.job_settings,
            neural=True,
        ):
            hypotheses |= shard_hypotheses
        del transcriber
        release_freed_memory()
        write_hypotheses(self.output_directory, hypotheses)

        reasons = {
            utterance.id: "too long, or too many words, to align"
            for utterance in dataset.values()
            if utterance.text and utterance.id not in hypotheses
        }
        write_skipped_utterances(self.output_directory, reasons)

    @override
    def get_format_1_key(self) -> str:
        return compute_format_1_key(
            [self.model_directory, *self.dataset.audio_table_paths, self.text_path],
            get_audio_signatures([self.dataset.path], Path()),
        )
