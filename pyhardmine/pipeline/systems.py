"""The systems that a run evaluates, and which model of a training state each one is."""

from pathlib import Path

from pyhardmine.common.errors import UserError
from pyhardmine.config.settings import Settings
from pyhardmine.data.supervision import TrainingSet
from pyhardmine.execution.step import run_step
from pyhardmine.language.pool_words import has_pool_words
from pyhardmine.pipeline.combination import EvaluateCombination, SystemChoice, choose_system
from pyhardmine.pipeline.evaluation import evaluate_recognizer, get_small_system_directory
from pyhardmine.pipeline.pretrained_teacher import (
    get_named_teacher,
    has_pretrained_teacher,
    load_pretrained_teacher,
)
from pyhardmine.pipeline.state import TrainingState
from pyhardmine.pipeline.state_files import has_training_state, load_training_state
from pyhardmine.pipeline.teaching import is_taught, uses_pretrained_teacher
from pyhardmine.pipeline.work_directory import WorkDirectory
from pyhardmine.recognizers.protocols import Recognizer
from pyhardmine.recognizers.registry import create_trainer, get_backend

STAGES_BY_SYSTEM = {
    "pretrained": 5,
    "seed": 3,
    "expanded": 5,
    "self_trained": 5,
    "self_trained_lm": 5,
    "taught": 5,
    "retrained": 8,
    "student": 8,
    "final": 8,
    "supervised": 9,
}
_SMALL_DICTIONARY_SYSTEMS = ("expanded", "supervised")


def _is_same_directory(first: Path, second: Path) -> bool:
    return first.resolve() == second.resolve()


def find_system(
    name: str, state: TrainingState, work_directory: WorkDirectory, settings: Settings
) -> Recognizer | None:
    """Return the recognizer of a system, or None if the state has no such system."""
    best = state.best
    large_lang = work_directory.data.get_lang_directory("large")
    match name:
        case "self_trained" if has_pool_words(best.lang_directory):
            return best
        case "self_trained_lm" if has_pool_words(best.lang_directory):
            return None
        case "expanded":
            return best.with_lang(large_lang) if best.lang_directory else None
        case "self_trained":
            return best.with_lang(large_lang)
        case "self_trained_lm":
            if best.lang_directory is None or _is_same_directory(best.lang_directory, large_lang):
                return None
            return best
        case "retrained":
            retrained = state.retrained or best
            is_final = _is_same_directory(retrained.model_directory, best.model_directory)
            # Without a system `student`, this one shows what was trained if the teacher is final.
            is_only_student = get_named_teacher(settings) and not is_taught(work_directory)
            return None if is_final and not is_only_student else retrained
        case "student":
            return best if is_taught(work_directory) else None
        case "final":
            return best
        case _:
            raise UserError(
                f"There is no system '{name}' in a training state. Choose from: expanded, "
                "self_trained, self_trained_lm, retrained, student, final."
            )


def list_system_names(work_directory: WorkDirectory, settings: Settings) -> list[str]:
    """List the systems that a finished run has, in stage order, without `_small` variants."""

    def has_system(name: str, state_directory: Path) -> bool:
        if not has_training_state(state_directory):
            return False
        state = load_training_state(state_directory, settings=settings)
        return find_system(name, state, work_directory, settings) is not None

    is_expected = {
        "pretrained": has_pretrained_teacher(work_directory.corpus, settings),
        "seed": True,
        "expanded": get_backend(settings.backend).uses_lexicon,
        "self_trained": True,
        "self_trained_lm": has_system(
            "self_trained_lm", work_directory.get_loop_directory("large")
        ),
        "taught": is_taught(work_directory),
        "retrained": has_system("retrained", work_directory.final),
        "student": is_taught(work_directory),
        "final": True,
        "supervised": work_directory.data.pool_references.exists(),
    }
    return [name for name in is_expected if is_expected[name]]


def evaluate_system(
    name: str,
    recognizer: Recognizer,
    state: TrainingState,
    work_directory: WorkDirectory,
    *,
    settings: Settings,
) -> None:
    """Evaluate a recognizer that derives from `state`, in `exp/systems/<name>`."""
    directory = work_directory.systems / name
    variants = {directory: recognizer}
    has_small_variant = settings.report.small_dictionary and name in _SMALL_DICTIONARY_SYSTEMS
    if has_small_variant and recognizer.lang_directory is not None:
        small_lang = work_directory.data.get_lang_directory("small")
        variants[get_small_system_directory(directory)] = recognizer.with_lang(small_lang)
    for output_directory, variant in variants.items():
        evaluate_recognizer(
            variant,
            work_directory.corpus.dev,
            work_directory.test,
            output_directory,
            settings=settings,
            source_paths=state.source_paths,
        )


def evaluate_final_system(
    state: TrainingState, work_directory: WorkDirectory, *, settings: Settings
) -> None:
    """Evaluate whichever is best on dev: the student, any teacher, or their combination."""
    if not uses_pretrained_teacher(work_directory, settings):
        evaluate_system("final", state.best, state, work_directory, settings=settings)
        return
    teacher = load_pretrained_teacher(work_directory, settings)
    dev = work_directory.corpus.dev
    match choose_system(state.best, teacher, dev, settings):
        case SystemChoice.STUDENT:
            evaluate_system("final", state.best, state, work_directory, settings=settings)
        case SystemChoice.TEACHER:
            evaluate_system("final", teacher.recognizer, state, work_directory, settings=settings)
        case SystemChoice.COMBINATION:
            step = EvaluateCombination(
                output_directory=work_directory.systems / "final",
                recognizer=state.best,
                teacher=teacher,
                dev=dev,
                test=work_directory.test,
                settings=settings,
                source_paths=tuple(state.source_paths),
            )
            run_step(step)


def train_supervised_system(
    state: TrainingState, work_directory: WorkDirectory, *, settings: Settings
) -> None:
    """Train on the pool's references, from the best self-trained model, and evaluate the result."""
    corpus = work_directory.corpus
    trainer = create_trainer(settings, work_directory.data.get_lang_directory("large"))
    recognizer = trainer.train(
        [TrainingSet(corpus.labeled), TrainingSet(corpus.pool, work_directory.pool_references)],
        work_directory.supervised,
        initial_model=state.best,
    )
    evaluate_system("supervised", recognizer, state, work_directory, settings=settings)
