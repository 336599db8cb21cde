"""Stages 4 and 5: self-training, cached and stored in an output directory."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, override

from pyhardmine.common.errors import UserError
from pyhardmine.common.files import validate_output_path
from pyhardmine.common.json_files import write_json
from pyhardmine.config.settings import Settings
from pyhardmine.execution.keys import compute_cache_key
from pyhardmine.execution.step import KeyedBy, Step, run_step
from pyhardmine.pipeline.human_labels import HumanLabels
from pyhardmine.pipeline.loop import SelfTrainingLoop
from pyhardmine.pipeline.migration import compute_format_1_teacher_key, get_recognizer_paths
from pyhardmine.pipeline.rounds import (
    SUMMARY_FILE,
    find_last_round_number,
    schedule_pool_fractions,
)
from pyhardmine.pipeline.state import STATE_FILE, TrainingState
from pyhardmine.pipeline.state_files import (
    has_training_state,
    load_training_state,
    save_loop_state,
)
from pyhardmine.pipeline.state_format import StoredState, encode_state
from pyhardmine.pipeline.teachers import get_teachers_key
from pyhardmine.pipeline.tuning import get_tuning_key
from pyhardmine.pipeline.work_directory import Corpus
from pyhardmine.recognizers.preparation import add_missing_features, prepare_dataset
from pyhardmine.recognizers.protocols import Recognizer, Teacher, Trainer
from pyhardmine.recognizers.registry import create_trainer


def _get_settings_key(settings: Settings) -> list[object]:
    return [
        settings.selection,
        *get_tuning_key(settings),
        settings.self_training.second_teacher,
        settings.self_training.language_model,
    ]


@dataclass(frozen=True, kw_only=True)
class SelfTrain(Step):
    """Run the loop, and store its state and `rounds.json`.

    Attributes:
        state_locations: The relative paths of the models in `state`. They are part of the key
            because the stored result may refer to them.
    """

    state: TrainingState
    state_locations: StoredState
    corpus: Corpus
    trainer: Trainer
    teachers: Annotated[Sequence[Teacher], KeyedBy(get_teachers_key)]
    human_labels: HumanLabels | None
    pool_fractions: Sequence[float]
    first_round_number: int
    settings: Annotated[Settings, KeyedBy(_get_settings_key)]

    @property
    @override
    def title(self) -> str:
        return "Self-training"

    @override
    def run(self) -> None:
        loop = SelfTrainingLoop(
            corpus=self.corpus,
            output_directory=self.output_directory,
            settings=self.settings,
            trainer=self.trainer,
            teachers=self.teachers,
            human_labels=self.human_labels,
        )
        state, summary = loop.run_rounds(self.state, self.pool_fractions, self.first_round_number)
        save_loop_state(state, self.output_directory)
        write_json(self.output_directory / SUMMARY_FILE, summary)

    @override
    def has_outputs(self) -> bool:
        return has_training_state(self.output_directory)

    @override
    def get_format_1_key(self) -> str | None:
        if self.first_round_number != 1:
            return None
        candidates = self.state.candidates if self.human_labels is None else [self.state.best]
        model_directories = [candidate.model_directory for candidate in candidates]
        # Without an earlier loop, the key has the digest of a missing file here.
        previous_loop = self.state.directory or self.output_directory / STATE_FILE
        input_paths = [
            *self.corpus.paths,
            self.trainer.lang_directory,
            *model_directories,
            previous_loop / SUMMARY_FILE,
        ]
        if self.human_labels is not None:
            input_paths.append(self.human_labels.supervision_path)
            input_paths += get_recognizer_paths(self.state.alternatives)
        parameters = [
            self.pool_fractions,
            *_get_settings_key(self.settings),
            self.trainer.training_settings,
            [directory.resolve().name for directory in model_directories],
        ]
        return compute_format_1_teacher_key(input_paths, self.teachers, parameters)


def is_inside_directory(path: Path, directory: Path) -> bool:
    """Return whether a path, or the target of a symlink at that path, is under `directory`."""
    locations = (path.resolve(), path.parent.resolve() / path.name)
    return any(location.is_relative_to(directory.resolve()) for location in locations)


def _choose_first_round_number(inputs: object, output_directory: Path) -> int:
    """Continue the numbering if an earlier round's output may be among the inputs."""
    input_paths = compute_cache_key(inputs).input_digests
    if any(is_inside_directory(path, output_directory) for path in input_paths):
        return find_last_round_number(output_directory) + 1
    return 1


def prepare_training_corpus(
    corpus: Corpus, recognizer: Recognizer, trainer: Trainer, copy_directory: Path
) -> Corpus:
    """Return the corpus with the recognizer's text normalization, and with features."""
    metadata = recognizer.metadata
    prepared = Corpus(
        labeled=prepare_dataset(corpus.labeled, metadata.normalizer, copy_directory / "labeled"),
        pool=prepare_dataset(corpus.pool, metadata.normalizer, copy_directory / "pool"),
        dev=prepare_dataset(corpus.dev, metadata.normalizer, copy_directory / "dev"),
    )
    datasets = [prepared.labeled, prepared.pool, prepared.dev]
    add_missing_features(datasets, trainer, metadata.sample_rate)
    return prepared


def run_self_training(
    state: TrainingState,
    corpus: Corpus,
    output_directory: str | Path,
    *,
    settings: Settings,
    teachers: Sequence[Teacher] = (),
    trainer: Trainer | None = None,
    pool_fractions: Sequence[float] | None = None,
    human_labels: HumanLabels | None = None,
    prepare_corpus: bool = True,
) -> TrainingState:
    """Pseudo-label the pool and train a student in each round, and keep the best model on dev.

    Whatever is up to date in `output_directory` is reused, so an interrupted call can be repeated.

    Args:
        state: `TrainingState.from_seed(recognizer)`, or the result of an earlier call.
        corpus: The labeled set, the pool and dev.
        output_directory: Receives each round's model, `rounds.json` and the new state. If it
            holds any of the input models, new rounds are numbered after the existing ones.
        settings: As returned by `load_settings`.
        teachers: External systems, whose hypotheses are combined with those of the loop's models.
            `settings.inputs.teacher` is not added to them.
        trainer: Trains the students. By default, that of `settings.backend`. Unless it has a lang
            directory, it uses that of `state.best`.
        pool_fractions: The fraction of the pool that each round labels. By default there are
            `self_training.rounds` rounds, with `self_training.shares`.
        human_labels: Paid transcripts, which override the pseudo-labels.
        prepare_corpus: Add missing features to datasets that prepare-data wrote. Any other
            dataset is left unchanged, and is prepared under `output_directory/data`.

    Returns:
        The new state, whose `best` is the latest model that is not significantly worse on dev
        than another.
    """
    output_directory = Path(output_directory)
    model_directories = [candidate.model_directory for candidate in state.candidates]
    validate_output_path(output_directory, [*model_directories, *corpus.paths])
    if pool_fractions is None:
        loop_settings = settings.self_training
        pool_fractions = schedule_pool_fractions(
            loop_settings.get_round_count(), loop_settings.shares
        )
    if any(not 0 < fraction <= 1 for fraction in pool_fractions):
        raise UserError(f"pool_fractions={list(pool_fractions)}: each must be in (0, 1].")
    trainer = trainer or create_trainer(settings)
    if trainer.lang_directory is None and state.best.lang_directory is not None:
        trainer = trainer.with_lang(state.best.lang_directory)
    if prepare_corpus:
        corpus = prepare_training_corpus(corpus, state.best, trainer, output_directory / "data")

    step = SelfTrain(
        output_directory=output_directory,
        state=state,
        state_locations=encode_state(state, output_directory),
        corpus=corpus,
        trainer=trainer,
        teachers=teachers,
        human_labels=human_labels,
        pool_fractions=pool_fractions,
        first_round_number=_choose_first_round_number([state, trainer, teachers], output_directory),
        settings=settings,
    )
    run_step(step)
    return load_training_state(output_directory, settings=settings)
