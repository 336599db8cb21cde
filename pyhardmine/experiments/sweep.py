"""Self-training under every combination of labeled hours, pool hours and language-model text.

All cells share the features. Those with the same labeled hours share a seed; with the same pool
hours too, a supervised model; and with the same labeled hours and text, a lang directory.
"""

import logging
import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, product, zip_longest
from pathlib import Path

from msgspec.structs import replace

from pyhardmine.common.errors import UserError
from pyhardmine.common.messages import format_duration
from pyhardmine.config.settings import Settings
from pyhardmine.data.data_directory import DataDirectory
from pyhardmine.data.supervision import TrainingSet
from pyhardmine.data.tables import Seconds, read_transcripts, write_transcripts
from pyhardmine.data.utterances import Utterances, group_by_speaker
from pyhardmine.execution.cache import compute_digest
from pyhardmine.experiments.sweep_results import SweepCell, write_sweep_cells
from pyhardmine.features.store import write_subset
from pyhardmine.language.build import build_lang
from pyhardmine.pipeline.configuration import OptionError, load_saved_settings
from pyhardmine.pipeline.evaluation import evaluate_recognizer
from pyhardmine.pipeline.rounds import schedule_pool_fractions
from pyhardmine.pipeline.self_training import run_self_training
from pyhardmine.pipeline.state import TrainingState
from pyhardmine.pipeline.teachers import get_imported_teachers
from pyhardmine.pipeline.text_leakage import validate_no_leakage
from pyhardmine.pipeline.work_directory import Corpus, WorkDirectory
from pyhardmine.recognizers.protocols import Recognizer
from pyhardmine.recognizers.registry import create_trainer, get_backend
from pyhardmine.scoring.intervals import compare_systems

logger = logging.getLogger(__name__)

NO_TEXT_NAME = "labeled transcripts alone"
WHOLE_DATASET_TOLERANCE = 0.01
"""A request within this fraction of a dataset's duration means the whole dataset."""
TEXT_DIGEST_LENGTH = 6


@dataclass(frozen=True, kw_only=True)
class SweepGrid:
    """The conditions of a sweep.

    Attributes:
        labeled_hours: Sizes of the labeled set. By default, all of it.
        pool_hours: Sizes of the pool. By default, all of it.
        text_paths: Texts for the language model, with which self-training uses the large
            dictionary. By default, unless `include_no_text` is set, the run's own text.
        include_no_text: Adds the condition in which self-training has only the labeled
            transcripts, and only their words.
        dev_hours: Tune on a subset of dev of this size.
        test_hours: Test on a subset of test of this size.
    """

    labeled_hours: Sequence[float] = ()
    pool_hours: Sequence[float] = ()
    text_paths: Sequence[Path] = ()
    include_no_text: bool = False
    dev_hours: float | None = None
    test_hours: float | None = None


def run_sweep(
    work_directory: WorkDirectory, grid: SweepGrid, *, settings: Settings
) -> list[SweepCell]:
    """Self-train in each cell of a grid, and store the results for the run's report.

    Args:
        work_directory: A run that has finished stage 2.
        grid: The conditions.
        settings: The `self_training.expansion_*` settings give the rounds, at least one.

    Raises:
        OptionError: The backend has no lexicon.
    """
    if not get_backend(settings.backend).uses_lexicon:
        raise OptionError(f"A sweep varies dictionaries, which backend {settings.backend} lacks.")
    corpus = work_directory.corpus
    if not (corpus.pool.path / "feats.scp").exists():
        raise UserError(
            f"{work_directory.root} has no features. Run the recipe with --stop-stage 2 first."
        )
    text_paths = _list_text_paths(grid, settings)
    for text_path in filter(None, text_paths):
        validate_no_leakage(text_path, work_directory.data, corpus.labeled.normalizer)

    subset_directory = work_directory.sweep / "data"
    labeled_sets = _make_subsets(corpus.labeled, grid.labeled_hours, subset_directory)
    pools = _make_subsets(corpus.pool, grid.pool_hours, subset_directory)
    dev = _make_subset(corpus.dev, grid.dev_hours, subset_directory)
    test = _make_subset(work_directory.test, grid.test_hours, subset_directory)
    cells: list[SweepCell] = []
    for labeled, pool in product(labeled_sets, pools):
        condition = _DataCondition(work_directory, Corpus(labeled, pool, dev), test, settings)
        cells += condition.run_cells(text_paths)
    write_sweep_cells(work_directory, cells)
    return cells


def select_balanced_subset(utterances: Utterances, seconds: Seconds) -> list[str]:
    """Select utterance ids round-robin by speaker, until their duration reaches `seconds`.

    The order is random but fixed, so a larger subset contains every smaller one.
    """
    shuffled_utterances = random.Random(0).sample(list(utterances.values()), len(utterances))
    rounds = zip_longest(*group_by_speaker(shuffled_utterances).values())
    selected_ids = []
    remaining_seconds = seconds
    for utterance in chain.from_iterable(rounds):
        if remaining_seconds <= 0:
            break
        if utterance is not None:
            selected_ids.append(utterance.id)
            remaining_seconds -= utterance.duration
    return selected_ids


def _list_text_paths(grid: SweepGrid, settings: Settings) -> list[Path | None]:
    """List the language model's texts, where None means only the labeled transcripts."""
    if grid.include_no_text:
        return [None, *grid.text_paths]
    if grid.text_paths:
        return list(grid.text_paths)
    return [Path(settings.inputs.lm_text) if settings.inputs.lm_text else None]


def _make_subset(dataset: DataDirectory, hours: float | None, directory: Path) -> DataDirectory:
    if hours is None:
        return dataset
    seconds = hours * 3600
    if abs(seconds / dataset.total_seconds - 1) < WHOLE_DATASET_TOLERANCE:
        return dataset
    if seconds > dataset.total_seconds:
        raise UserError(
            f"{dataset.path} has {format_duration(dataset.total_seconds)}, which is less than "
            f"{hours:g} h. Ask for fewer hours."
        )
    utterance_ids = select_balanced_subset(dataset, seconds)
    return write_subset(dataset, utterance_ids, directory / f"{dataset.path.name}_{hours:g}h")


def _make_subsets(
    dataset: DataDirectory, sizes_hours: Sequence[float], directory: Path
) -> list[DataDirectory]:
    """Return the distinct subsets of these sizes, or the whole dataset if there are no sizes."""
    subsets = [_make_subset(dataset, hours, directory) for hours in sizes_hours]
    return list(dict.fromkeys(subsets)) or [dataset]


def _get_text_directory_name(text_path: Path | None) -> str:
    if text_path is None:
        return "no_text"
    return f"{text_path.name}-{compute_digest(text_path)[:TEXT_DIGEST_LENGTH]}"


class _DataCondition:
    """The cells that have the same labeled set and pool, and differ in their text."""

    def __init__(
        self, work_directory: WorkDirectory, corpus: Corpus, test: DataDirectory, settings: Settings
    ) -> None:
        self._work_directory = work_directory
        self._corpus = corpus
        self._test = test
        self._settings = settings
        self._labeled_directory = work_directory.sweep / corpus.labeled.path.name
        self._pool_directory = self._labeled_directory / corpus.pool.path.name
        self._pool_fractions = schedule_pool_fractions(
            settings.self_training.expansion_rounds or 1, settings.self_training.expansion_shares
        )

    def run_cells(self, text_paths: Sequence[Path | None]) -> Iterator[SweepCell]:
        labeled_words_lang = self._build_lang("own_words", text_path=None, size=0)
        seed = self._train_seed(labeled_words_lang)
        names = [_get_text_directory_name(text_path) for text_path in text_paths]
        large_langs = [
            self._build_lang(name, text_path=text_path, size=self._settings.dictionary.large)
            for name, text_path in zip(names, text_paths, strict=True)
        ]
        baselines = {"seed": seed}
        if self._work_directory.pool_references.exists():
            baselines["supervised"] = self._train_supervised(seed, large_langs[-1])

        for name, text_path, large_lang in zip(names, text_paths, large_langs, strict=True):
            logger.info(
                "\nSweep: %s, %s, %s",
                self._corpus.labeled.path.name,
                self._corpus.pool.path.name,
                text_path or NO_TEXT_NAME,
            )
            cell_directory = self._pool_directory / name
            training_lang = labeled_words_lang if text_path is None else large_lang
            state = run_self_training(
                TrainingState.from_seed(seed.with_lang(training_lang)),
                self._corpus,
                cell_directory / "self_train",
                settings=self._settings,
                teachers=get_imported_teachers(self._settings),
                pool_fractions=self._pool_fractions,
                prepare_corpus=False,
            )
            systems = {
                system_name: recognizer.with_lang(large_lang)
                for system_name, recognizer in (baselines | {"self_trained": state.best}).items()
            }
            text_name = NO_TEXT_NAME if text_path is None else text_path.name
            yield self._evaluate_cell(systems, cell_directory, text_name)

    def _build_lang(self, name: str, *, text_path: Path | None, size: int) -> Path:
        lm_text = None if text_path is None else str(text_path)
        inputs = replace(self._settings.inputs, lm_text=lm_text, arpa=None)
        directory = self._labeled_directory / f"lang_{name}"
        settings = replace(self._settings, inputs=inputs)
        build_lang(
            self._corpus.labeled, directory / "dict", directory, size=size, settings=settings
        )
        return directory

    def _train_seed(self, labeled_words_lang: Path) -> Recognizer:
        """Train the seed, or reuse the run's own if it has the same data and settings."""
        work_directory = self._work_directory
        labeled = self._corpus.labeled
        lang_directory = labeled_words_lang
        output_directory = self._labeled_directory / "seed"
        small_lang = work_directory.data.get_lang_directory("small")
        if labeled == work_directory.corpus.labeled and (small_lang / "G.fst").exists():
            lang_directory = small_lang
            run_settings = load_saved_settings(work_directory)
            has_same_inputs = run_settings.inputs == self._settings.inputs
            if has_same_inputs and run_settings.gmm == self._settings.gmm:
                output_directory = work_directory.seed
        return create_trainer(self._settings, lang_directory).train_seed(labeled, output_directory)

    def _train_supervised(self, seed: Recognizer, lang_directory: Path) -> Recognizer:
        """Train on the pool's references. With warm starts, it gets as many rounds as the loop."""
        pool = self._corpus.pool
        references = read_transcripts(self._work_directory.pool_references)
        references_path = self._pool_directory / "references"
        write_transcripts(
            references_path, {utterance_id: references[utterance_id] for utterance_id in pool}
        )
        training_sets = [TrainingSet(self._corpus.labeled), TrainingSet(pool, references_path)]
        round_count = 1
        if get_backend(self._settings.backend).supports_warm_start:
            round_count = len(self._pool_fractions)
        trainer = create_trainer(self._settings, lang_directory)
        recognizer = seed
        for number in range(1, round_count + 1):
            output_directory = self._pool_directory / f"supervised{number}"
            recognizer = trainer.train(training_sets, output_directory, initial_model=recognizer)
        return recognizer

    def _evaluate_cell(
        self, systems: dict[str, Recognizer], cell_directory: Path, text_name: str
    ) -> SweepCell:
        test = self._test
        hypothesis_paths = {}
        for name, recognizer in systems.items():
            directory = cell_directory / "systems" / name
            evaluate_recognizer(
                recognizer, self._corpus.dev, test, directory, settings=self._settings
            )
            hypothesis_paths[name] = directory / "test/text"
        comparison = compare_systems(test.transcripts, hypothesis_paths, speakers=test.speakers)
        supervised_wer = None
        recovery = None
        if "supervised" in systems:
            supervised_wer = comparison.estimate_wer("supervised").value
            recovery = comparison.estimate_recovery("seed", "self_trained", "supervised")
        return SweepCell(
            labeled_hours=self._corpus.labeled.total_seconds / 3600,
            pool_hours=self._corpus.pool.total_seconds / 3600,
            test_hours=test.total_seconds / 3600,
            text_name=text_name,
            seed_wer=comparison.estimate_wer("seed").value,
            self_trained_wer=comparison.estimate_wer("self_trained").value,
            supervised_wer=supervised_wer,
            gain=comparison.estimate_gain("seed", "self_trained"),
            recovery=recovery,
        )
