"""The function behind each command of stages 0 and 3 to 9. They take paths, as the commands do."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from pyhardmine.annotation.ledger import Ledger
from pyhardmine.common.errors import UserError
from pyhardmine.config.settings import Settings
from pyhardmine.data.data_directory import DataDirectory
from pyhardmine.pipeline.added_pools import prepare_added_pools, read_all_pool_utterances
from pyhardmine.pipeline.cycles import prepare_cycle
from pyhardmine.pipeline.evaluation import evaluate_recognizer, get_small_system_directory
from pyhardmine.pipeline.mining import request_judgments, request_transcriptions
from pyhardmine.pipeline.retraining import run_retraining
from pyhardmine.pipeline.rounds import schedule_pool_fractions
from pyhardmine.pipeline.self_training import run_self_training
from pyhardmine.pipeline.state import TrainingState
from pyhardmine.pipeline.state_files import load_training_state
from pyhardmine.pipeline.systems import (
    evaluate_final_system,
    evaluate_system,
    find_system,
    train_supervised_system,
)
from pyhardmine.pipeline.teachers import get_imported_teachers
from pyhardmine.pipeline.teaching import (
    get_mining_state_directory,
    list_mining_teachers,
    run_teaching,
)
from pyhardmine.pipeline.work_directory import Corpus, WorkDirectory
from pyhardmine.recognizers.registry import get_backend, open_recognizer


def _schedule_rounds(
    settings: Settings, round_count: int | None, *, expansion: bool, small_dictionary: bool
) -> list[float]:
    loop_settings = settings.self_training
    has_dictionary = get_backend(settings.backend).uses_lexicon
    default_count = loop_settings.get_round_count(
        small_dictionary=small_dictionary and has_dictionary
    )
    fractions = loop_settings.shares
    if expansion:
        default_count = loop_settings.expansion_rounds if has_dictionary else 0
        fractions = loop_settings.expansion_shares
    return schedule_pool_fractions(default_count if round_count is None else round_count, fractions)


def self_train_models(
    corpus: Corpus,
    lang_directory: Path,
    model_directories: Sequence[Path],
    output_directory: Path,
    *,
    settings: Settings,
    expansion: bool = False,
    small_dictionary: bool = False,
    round_count: int | None = None,
    previous_loop: Path | None = None,
) -> TrainingState:
    """Self-train from the model that is best on dev.

    Args:
        corpus: The labeled set, the pool and dev.
        lang_directory: What every model decodes with. Ignored without a lexicon.
        model_directories: The models to compare. With `expansion`, the last is the seed.
        output_directory: Receives the rounds and the new state.
        settings: The run's settings.
        expansion: Follow the `self_training.expansion_*` settings.
        small_dictionary: Whether `lang_directory` has the small dictionary, as in stage 4.
        round_count: Overrides the number of rounds in the settings.
        previous_loop: An earlier output directory, whose best model, student, initial WER and
            last round carry over.
    """
    models = [open_recognizer(path, settings, lang_directory) for path in model_directories]
    restarts_from_seed = (
        expansion
        and settings.self_training.expansion_start == "seed"
        and get_backend(settings.backend).uses_lexicon
    )
    if restarts_from_seed:
        if not models:
            raise UserError("self_training.expansion_start=seed: give the seed as the last MODEL.")
        state = TrainingState.from_seed(models[-1])
    elif previous_loop is not None:
        state = load_training_state(previous_loop, settings=settings).with_lang(lang_directory)
        state = replace(state, alternatives=(*state.alternatives, *models))
    elif models:
        state = TrainingState.from_seed(*models)
    else:
        raise UserError("There is no model to start from. Give a MODEL, or --from-loop DIR.")
    return run_self_training(
        state,
        corpus,
        output_directory,
        settings=settings,
        teachers=get_imported_teachers(settings),
        pool_fractions=_schedule_rounds(
            settings, round_count, expansion=expansion, small_dictionary=small_dictionary
        ),
        prepare_corpus=False,
    )


def evaluate_model(
    model_directory: Path,
    lang_directory: Path,
    dev_directory: Path,
    test_directory: Path,
    output_directory: Path,
    *,
    settings: Settings,
    small_lang_directory: Path | None = None,
) -> None:
    """Tune a model on dev, decode test, and export the model.

    If `report.small_dictionary` is set, it is also evaluated with `small_lang_directory`, in a
    sibling of `output_directory` whose name ends in `_small`.
    """
    recognizer = open_recognizer(model_directory, settings, lang_directory)
    dev = DataDirectory(dev_directory)
    test = DataDirectory(test_directory)
    evaluate_recognizer(recognizer, dev, test, output_directory, settings=settings)
    if settings.report.small_dictionary and small_lang_directory and recognizer.lang_directory:
        evaluate_recognizer(
            recognizer.with_lang(small_lang_directory),
            dev,
            test,
            get_small_system_directory(output_directory),
            settings=settings,
        )


def _load_state(
    work_directory: WorkDirectory, state_directory: Path | None, settings: Settings
) -> TrainingState:
    """Load the state in `state_directory`, or else the one that the cycle starts from."""
    if state_directory is None and work_directory.cycle.number > 1:
        state_directory = work_directory.initial_state
    directory = state_directory or get_mining_state_directory(work_directory)
    return load_training_state(directory, settings=settings)


def match_pool_labels(work_directory: WorkDirectory, *, settings: Settings) -> None:
    """End stage 0: fail unless the pool, with what was added, has every paid transcript's audio."""
    prepare_added_pools(work_directory, settings.inputs)
    Ledger(work_directory.labels).match_pool(
        read_all_pool_utterances(work_directory), allow_unmatched=settings.mining.allow_unmatched
    )


def evaluate_systems(
    work_directory: WorkDirectory,
    state_directory: Path | None,
    names: Sequence[str],
    *,
    settings: Settings,
) -> None:
    """Evaluate those of the named systems that the state has."""
    state = _load_state(work_directory, state_directory, settings)
    for name in names:
        recognizer = find_system(name, state, work_directory, settings)
        if name == "final":
            evaluate_final_system(state, work_directory, settings=settings)
        elif recognizer is not None:
            evaluate_system(name, recognizer, state, work_directory, settings=settings)


def teach_student(work_directory: WorkDirectory, *, settings: Settings) -> None:
    """End stage 5 with a round with any pretrained teacher, and evaluate the result."""
    if state := run_teaching(work_directory, settings):
        evaluate_system("taught", state.best, state, work_directory, settings=settings)


def judge_sample(
    work_directory: WorkDirectory, state_directory: Path | None, *, settings: Settings
) -> None:
    """Run stage 6 with a stored state."""
    if work_directory.cycle.number > 1:
        prepare_cycle(work_directory, settings)
    state = _load_state(work_directory, state_directory, settings)
    teachers = list_mining_teachers(work_directory, settings)
    request_judgments(state, work_directory, settings=settings, teachers=teachers)


def buy_transcriptions(
    work_directory: WorkDirectory, state_directory: Path | None, *, settings: Settings
) -> None:
    """Run stage 7 with a stored state."""
    state = _load_state(work_directory, state_directory, settings)
    teachers = list_mining_teachers(work_directory, settings)
    request_transcriptions(state, work_directory, settings=settings, teachers=teachers)


def retrain_model(
    work_directory: WorkDirectory,
    state_directory: Path | None,
    lang_directory: Path,
    output_directory: Path,
    *,
    settings: Settings,
) -> TrainingState:
    """Run stage 8 with a stored state."""
    return run_retraining(
        _load_state(work_directory, state_directory, settings),
        work_directory,
        output_directory,
        lang_directory=lang_directory,
        settings=settings,
        teachers=list_mining_teachers(work_directory, settings),
    )


def train_supervised(
    work_directory: WorkDirectory, state_directory: Path | None, *, settings: Settings
) -> None:
    """Run stage 9 with a stored state, by default one that had no pretrained teacher."""
    state_directory = state_directory or work_directory.get_loop_directory("large")
    state = load_training_state(state_directory, settings=settings)
    train_supervised_system(state, work_directory, settings=settings)
