"""Finding and scoring the systems that a run has evaluated."""

import os
from collections.abc import Mapping
from pathlib import Path

import msgspec

from pyhardmine.common.errors import UserError
from pyhardmine.common.json_files import read_json
from pyhardmine.config.settings import Settings
from pyhardmine.data.tables import Transcripts, read_table
from pyhardmine.execution.cache import compute_digest
from pyhardmine.execution.provenance import ProvenanceGraph
from pyhardmine.pipeline.evaluation import TUNING_FILE
from pyhardmine.pipeline.systems import STAGES_BY_SYSTEM, list_system_names
from pyhardmine.pipeline.tuning import TuningResult
from pyhardmine.pipeline.work_directory import WorkDirectory
from pyhardmine.recognizers.registry import get_backend
from pyhardmine.reporting.metrics.breakdowns import WerGain
from pyhardmine.scoring.categories import (
    WORD_CATEGORIES,
    CategoryAccuracy,
    categorize_words,
    compute_category_accuracy,
)
from pyhardmine.scoring.cer import compute_cer
from pyhardmine.scoring.intervals import ALL_WORDS, Interval, Recovery, compare_systems
from pyhardmine.scoring.transcripts import load_hypothesis_transcripts

SMALL_SUFFIX = "_small"
"""Ends the name of a system's variant that is tested with the small dictionary."""
HYPOTHESES_FILE = "test/text"

SYSTEMS_WITH_SMALL_VARIANT = ("seed", "expanded", "supervised")
SYSTEMS_WITH_RECOVERY = ("expanded", "self_trained")
COMPARED_SYSTEM_PAIRS = (
    ("seed", "self_trained"),
    ("seed", "expanded"),
    ("expanded_small", "expanded"),
    ("expanded", "self_trained"),
    ("self_trained", "self_trained_lm"),
    ("self_trained", "taught"),
    ("self_trained", "retrained"),
    ("taught", "retrained"),
    ("taught", "student"),
    ("retrained", "student"),
    ("student", "final"),
    ("retrained", "final"),
    ("self_trained", "final"),
    ("seed", "final"),
    ("seed", "supervised"),
    ("pretrained", "self_trained"),
    ("pretrained", "student"),
    ("pretrained", "final"),
)


class SystemMetrics(msgspec.Struct, frozen=True):
    """One system's results. Rates are in percent, and paths are relative to the work directory.

    Attributes:
        interval: The 95% confidence interval of the test WER.
        cer: The character error rate on test.
        cpu_seconds: The time to train and test it, including all the steps that it depends on.
        same_as: An earlier system with the same model, if this one's own step was not kept.
        undecoded_count: The test utterances that failed to decode.
        categories: Word accuracy by word category.
        recovery: For `all` words and by category. Only a self-trained system has it, and only if
            there is a supervised one.
    """

    wer: float
    interval: Interval
    cer: float | None
    dev_wer: float
    hypothesis_path: str = msgspec.field(name="hyp")
    model_path: str = msgspec.field(name="model")
    cpu_seconds: float
    same_as: str | None
    undecoded_count: int = msgspec.field(name="undecoded")
    categories: dict[str, CategoryAccuracy]
    recovery: dict[str, Recovery]


def is_small_variant(system_name: str) -> bool:
    """Return whether a system is tested with the small dictionary."""
    return system_name.endswith(SMALL_SUFFIX)


def find_system_directories(work_directory: WorkDirectory, settings: Settings) -> dict[str, Path]:
    """Return the directory of each system that the run should have.

    Raises:
        UserError: One is missing. The message names the stage that makes it.
    """
    names = list_system_names(work_directory, settings)
    if settings.report.small_dictionary and get_backend(settings.backend).uses_lexicon:
        names += [name + SMALL_SUFFIX for name in SYSTEMS_WITH_SMALL_VARIANT if name in names]
    directories = {name: work_directory.systems / name for name in names}
    for name, directory in directories.items():
        if not directory.exists():
            stage = STAGES_BY_SYSTEM[name.removesuffix(SMALL_SUFFIX)]
            raise UserError(
                f"The report needs {directory}, which stage {stage} makes. "
                f"Run again with --stage {stage}."
            )
    return directories


class SystemScorer:
    """Scores a run's systems on the same bootstrap resamples of test.

    Attributes:
        references: The test references.
        test_tokens: Their running words.
        hypotheses: Each system's transcripts of test.
        comparison: Their error rates, with the word categories as word groups.
    """

    def __init__(
        self,
        work_directory: WorkDirectory,
        system_directories: Mapping[str, Path],
        *,
        labeled_vocabulary: set[str],
        pool_vocabulary: set[str],
    ) -> None:
        self._root = work_directory.root
        self._directories = system_directories
        self._labeled_vocabulary = labeled_vocabulary
        self._pool_vocabulary = pool_vocabulary
        self.references: Transcripts = work_directory.test.transcripts
        self.test_tokens = [word for words in self.references.values() for word in words]
        self.hypotheses = {
            name: load_hypothesis_transcripts(directory / HYPOTHESES_FILE, self.references)
            for name, directory in system_directories.items()
        }
        self.comparison = compare_systems(
            self.references,
            self.hypotheses,
            speakers=work_directory.test.speakers,
            word_groups=categorize_words(self.test_tokens, labeled_vocabulary, pool_vocabulary),
        )

    def measure_systems(self, provenance: ProvenanceGraph) -> dict[str, SystemMetrics]:
        """Return the metrics of every system, in stage order."""
        duplicates = self._find_duplicate_systems()
        systems = {}
        for name, directory in self._directories.items():
            wer = self.comparison.estimate_wer(name)
            systems[name] = SystemMetrics(
                wer=wer.value,
                interval=wer.interval,
                cer=compute_cer(self.references, self.hypotheses[name]).cer,
                dev_wer=read_json(directory / TUNING_FILE, TuningResult).wer,
                hypothesis_path=os.path.relpath(directory / HYPOTHESES_FILE, self._root),
                model_path=os.path.relpath(directory / "model", self._root),
                cpu_seconds=provenance.get_cpu_seconds(directory),
                same_as=duplicates.get(name),
                undecoded_count=len(read_table(directory / "test/skipped")),
                categories=compute_category_accuracy(
                    self.references,
                    self.hypotheses[name],
                    self._labeled_vocabulary,
                    self._pool_vocabulary,
                ),
                recovery=self._estimate_recovery(name),
            )
        return systems

    def estimate_gains(self) -> list[WerGain]:
        """Return the gain for each of `COMPARED_SYSTEM_PAIRS` that the run has."""
        return [
            WerGain(before, after, self.comparison.estimate_gain(before, after))
            for before, after in COMPARED_SYSTEM_PAIRS
            if before in self._directories and after in self._directories
        ]

    def _find_duplicate_systems(self) -> dict[str, str]:
        """Map each system that repeats an earlier one's model and lang directory to that one."""
        first_names: dict[tuple[str, str], str] = {}
        duplicates = {}
        for name, directory in self._directories.items():
            digests = (
                compute_digest(directory / "model"),
                compute_digest(directory / "model/lang"),
            )
            if digests in first_names:
                duplicates[name] = first_names[digests]
            else:
                first_names[digests] = name
        return duplicates

    def _estimate_recovery(self, name: str) -> dict[str, Recovery]:
        is_self_trained = name.removesuffix(SMALL_SUFFIX) in SYSTEMS_WITH_RECOVERY
        if not is_self_trained or "supervised" not in self._directories:
            return {}
        suffix = SMALL_SUFFIX if is_small_variant(name) else ""
        return {
            word_group: self.comparison.estimate_recovery(
                f"seed{suffix}", name, f"supervised{suffix}", word_group
            )
            for word_group in (ALL_WORDS, *WORD_CATEGORIES)
        }
