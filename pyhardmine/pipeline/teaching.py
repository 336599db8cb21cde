"""The end of stage 5: a further round, in which a pretrained recognizer labels the pool too."""

import logging
from pathlib import Path

from pyhardmine.config.settings import Settings
from pyhardmine.pipeline.combination import SystemChoice, choose_system
from pyhardmine.pipeline.evaluation import evaluate_recognizer
from pyhardmine.pipeline.pretrained_teacher import (
    get_named_teacher,
    has_pretrained_teacher,
    load_pretrained_teacher,
)
from pyhardmine.pipeline.self_training import run_self_training
from pyhardmine.pipeline.state import TrainingState
from pyhardmine.pipeline.state_files import (
    has_training_state,
    load_training_state,
    remove_training_state,
)
from pyhardmine.pipeline.teachers import get_imported_teachers
from pyhardmine.pipeline.work_directory import WorkDirectory
from pyhardmine.recognizers.protocols import Teacher

logger = logging.getLogger(__name__)


def run_teaching(work_directory: WorkDirectory, settings: Settings) -> TrainingState | None:
    """Evaluate any pretrained teacher as it comes, and learn from it if it is named or it helps.

    Returns:
        The state after the round with the teacher, or None if there was no such round.
    """
    corpus = work_directory.corpus
    if has_pretrained_teacher(corpus, settings):
        teacher = load_pretrained_teacher(work_directory, settings)
        system_directory = work_directory.systems / "pretrained"
        evaluate_recognizer(
            teacher.recognizer, corpus.dev, work_directory.test, system_directory, settings=settings
        )
        state = load_training_state(work_directory.get_loop_directory("large"), settings=settings)
        if get_named_teacher(settings) or (
            choose_system(state.best, teacher, corpus.dev, settings) != SystemChoice.STUDENT
        ):
            return run_self_training(
                state,
                corpus,
                work_directory.teaching,
                settings=settings,
                teachers=[*get_imported_teachers(settings), teacher],
                pool_fractions=[1.0],
                prepare_corpus=False,
            )
        logger.info("  The pretrained recognizer does not help on dev, so it labels nothing.")
    remove_training_state(work_directory.teaching)
    return None


def is_taught(work_directory: WorkDirectory) -> bool:
    """Return whether stage 5 ended with a round with a pretrained teacher."""
    return has_training_state(work_directory.teaching)


def uses_pretrained_teacher(work_directory: WorkDirectory, settings: Settings) -> bool:
    """Return whether the stages after stage 5 have a pretrained teacher."""
    return get_named_teacher(settings) is not None or is_taught(work_directory)


def get_mining_state_directory(work_directory: WorkDirectory) -> Path:
    """Return the directory of the state with which stage 5 ended."""
    if is_taught(work_directory):
        return work_directory.teaching
    return work_directory.get_loop_directory("large")


def list_mining_teachers(work_directory: WorkDirectory, settings: Settings) -> list[Teacher]:
    """List the external teachers that the last round of stage 5 had.

    An imported teacher has no output for added audio, so it is left out once there is any.
    """
    teachers = [] if work_directory.added_pools else get_imported_teachers(settings)
    if uses_pretrained_teacher(work_directory, settings):
        teachers.append(load_pretrained_teacher(work_directory, settings))
    return teachers
