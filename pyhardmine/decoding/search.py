"""Decoding: lattice generation, and then best paths, which tuning repeats with other weights."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, override

from pyhardmine.common.messages import format_count, format_duration
from pyhardmine.config.settings import JobSettings, SearchSettings
from pyhardmine.data.hypotheses import Word, read_ctm, write_hypotheses
from pyhardmine.data.tables import read_table, write_table
from pyhardmine.decoding.acoustic_model import AcousticModel
from pyhardmine.decoding.graphs import build_graph, list_graph_inputs
from pyhardmine.decoding.metadata import DecodingWeights, read_metadata
from pyhardmine.decoding.model_files import list_optional_files
from pyhardmine.decoding.segments import make_utterance_segments
from pyhardmine.decoding.shards import (
    SHARD_DIRECTORY,
    Shard,
    configure_shards,
    get_feature_options,
    write_shards,
)
from pyhardmine.execution.cache import compute_format_1_key
from pyhardmine.execution.scratch import ScratchDirectory, open_scratch_directory
from pyhardmine.execution.step import KeyedBy, Step, run_step
from pyhardmine.features.store import FeatureCache
from pyhardmine.language.lang import SymbolTable
from pyhardmine.language.lm import RESCORING_FILE
from pyhardmine.language.subwords import join_units

logger = logging.getLogger(__name__)


def _list_model_inputs(model: AcousticModel) -> list[Path]:
    required_paths = [model.model_directory / name for name in model.model_files]
    return required_paths + list_optional_files(model.model_directory)


def _list_lang_inputs(lang_directory: Path) -> list[Path]:
    return [*list_graph_inputs(lang_directory), lang_directory / RESCORING_FILE]


@dataclass(frozen=True, kw_only=True)
class GenerateLattices(Step):
    """Writes `lat.N` for each shard, `keys` (utterance ids by segment key) and `skipped`."""

    model: Annotated[AcousticModel, KeyedBy(_list_model_inputs)]
    lang_directory: Annotated[Path, KeyedBy(_list_lang_inputs)]
    features: FeatureCache
    search_settings: SearchSettings
    job_settings: JobSettings

    @override
    def run(self) -> None:
        model_directory = self.model.model_directory
        feature_index = self.features.read_index(read_metadata(model_directory).sample_rate)
        segments = make_utterance_segments(feature_index)
        graph_directory = build_graph(
            self.model, self.lang_directory, self.output_directory, self.job_settings
        )
        seconds = sum(segment.frame_count for segment in segments) * feature_index.frame_seconds
        logger.info("  decoding %s, %s", self.features.dataset.path, format_duration(seconds))

        inputs = {"lang": self.lang_directory, "model": model_directory, "graph": graph_directory}
        with open_scratch_directory(
            self.output_directory, self.job_settings, inputs=inputs, resumable=True
        ) as scratch_directory:
            shards = write_shards(
                scratch_directory.path / SHARD_DIRECTORY,
                segments,
                frame_seconds=feature_index.frame_seconds,
                sample_seconds=self.search_settings.adaptation_seconds,
            )
            configure_shards(scratch_directory, self.model)
            self._run_search(scratch_directory)
            self._collect_lattices(scratch_directory, shards)

    @override
    def get_format_1_key(self) -> str:
        input_paths = _list_model_inputs(self.model) + _list_lang_inputs(self.lang_directory)
        return compute_format_1_key(
            [*input_paths, self.features.get_cache_key()], self.search_settings
        )

    def _run_search(self, scratch_directory: ScratchDirectory) -> None:
        scratch_directory.run_script(
            "steps/hmm/decode.sh",
            SHARD_DIRECTORY,
            "lang",
            "model",
            "graph",
            "decode",
            beam=self.search_settings.beam + self.model.beam_increment,
            max_active=self.search_settings.max_active * self.model.max_active_factor,
            lattice_beam=self.search_settings.lattice_beam,
            acoustic_scale=self.model.acoustic_scale,
            **get_feature_options(self.model),
        )

    def _collect_lattices(self, scratch_directory: ScratchDirectory, shards: list[Shard]) -> None:
        for stale_path in self.output_directory.glob("lat.*"):
            stale_path.unlink()
        utterance_ids = {}
        skipped = {}
        for shard_number, shard in enumerate(shards, 1):
            name = f"lat.{shard_number}"
            decoded_keys = read_table(scratch_directory.path / f"decode/{name}.scp")
            scratch_directory.move_output(f"decode/{name}", self.output_directory / name)
            for key, segment in shard.items():
                utterance_ids[key] = segment.utterance_id
                if key not in decoded_keys:
                    skipped[segment.utterance_id] = "no lattice"
        write_table(self.output_directory / "keys", utterance_ids)
        write_table(self.output_directory / "skipped", skipped)


@dataclass(frozen=True, kw_only=True)
class DecodeFeatures(Step):
    """Writes `text`, `ctm` and `skipped`. Only a change of `weights` reuses the lattices."""

    model: AcousticModel
    lang_directory: Path
    features: FeatureCache
    search_settings: SearchSettings
    weights: DecodingWeights
    job_settings: JobSettings

    @override
    def run(self) -> None:
        lattice_directory = self.output_directory / "lattices"
        run_step(
            GenerateLattices(
                output_directory=lattice_directory,
                model=self.model,
                lang_directory=self.lang_directory,
                features=self.features,
                search_settings=self.search_settings,
                job_settings=self.job_settings,
            )
        )
        symbols = SymbolTable(self.lang_directory)
        has_units = symbols.has_units
        best_paths = self._find_best_paths(lattice_directory, has_units=has_units)
        words_by_id = {str(word_id): word for word, word_id in symbols.ids.items()}
        hypotheses = {
            utterance_id: [
                Word(words_by_id[word.text], word.start, word.duration, word.score)
                for word in best_paths.get(key, [])
            ]
            for key, utterance_id in read_table(lattice_directory / "keys").items()
        }
        if has_units:
            hypotheses = {key: list(join_units(words)) for key, words in hypotheses.items()}
        write_hypotheses(self.output_directory, hypotheses)

        skipped = read_table(lattice_directory / "skipped")
        write_table(self.output_directory / "skipped", skipped)
        if skipped:
            logger.info(
                "  %s could not be decoded, and got an empty hypothesis: see %s.",
                format_count(len(skipped), "utterance"),
                self.output_directory / "skipped",
            )

    @override
    def get_format_1_key(self) -> str:
        return compute_format_1_key(
            [self.model.model_directory, self.lang_directory, self.features.get_cache_key()],
            [self.search_settings, self.weights],
        )

    def _find_best_paths(
        self, lattice_directory: Path, *, has_units: bool
    ) -> dict[str, list[Word]]:
        inputs = {
            "lang": self.lang_directory,
            "model": self.model.model_directory,
            "lattices": lattice_directory,
        }
        with open_scratch_directory(
            self.output_directory, self.job_settings, inputs=inputs
        ) as scratch_directory:
            scratch_directory.run_script(
                "steps/hmm/lattices_to_ctm.sh",
                "lattices",
                "lang",
                "model",
                "words",
                lm_weight=self.weights.lm_weight,
                word_penalty=-self.weights.insertion_bonus,
                frame_shift=self.model.frame_seconds,
                subwords=str(has_units).lower(),
            )
            return read_sharded_ctm(scratch_directory.path / "words")


def read_sharded_ctm(directory: Path) -> dict[str, list[Word]]:
    """Read the files `ctm.N` that a script wrote: word ids, by segment key."""
    words_by_key: dict[str, list[Word]] = {}
    for path in sorted(directory.glob("ctm.*")):
        words_by_key.update(read_ctm(path).items())
    return words_by_key
