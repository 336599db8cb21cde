"""Self-training and hard-sample mining for speech recognition.

The names in `__all__` are the public API, which docs/api.md describes. Each is imported on first
use, so that `import pyhardmine` is immediate. Other import paths may change between releases.
"""

TYPE_CHECKING = False  # without importing `typing`, since every launcher imports this module
if TYPE_CHECKING:
    from pyhardmine.annotation.ledger import Ledger
    from pyhardmine.common.errors import AnnotationPending, UserError
    from pyhardmine.confidence.calibrator import fit_calibrator
    from pyhardmine.config.loading import load_settings
    from pyhardmine.data.data_directory import load_dataset
    from pyhardmine.data.hypotheses import Word, load_hypotheses
    from pyhardmine.data.supervision import TrainingSet
    from pyhardmine.pipeline.acquisition import run_acquisition_cycle
    from pyhardmine.pipeline.self_training import run_self_training
    from pyhardmine.pipeline.state import TrainingState
    from pyhardmine.pipeline.work_directory import Corpus
    from pyhardmine.recognizers.api import load_recognizer, train_recognizer
    from pyhardmine.recognizers.protocols import Teacher
    from pyhardmine.scoring.intervals import compare_systems
    from pyhardmine.scoring.wer import compute_wer
    from pyhardmine.selection.planning import plan_annotation
    from pyhardmine.selection.pseudo_labels import select_pseudo_labels

_MODULES_BY_NAME = {
    "AnnotationPending": "common.errors",
    "Corpus": "pipeline.work_directory",
    "Ledger": "annotation.ledger",
    "Teacher": "recognizers.protocols",
    "TrainingSet": "data.supervision",
    "TrainingState": "pipeline.state",
    "UserError": "common.errors",
    "Word": "data.hypotheses",
    "compare_systems": "scoring.intervals",
    "compute_wer": "scoring.wer",
    "fit_calibrator": "confidence.calibrator",
    "load_dataset": "data.data_directory",
    "load_hypotheses": "data.hypotheses",
    "load_recognizer": "recognizers.api",
    "load_settings": "config.loading",
    "plan_annotation": "selection.planning",
    "run_acquisition_cycle": "pipeline.acquisition",
    "run_self_training": "pipeline.self_training",
    "select_pseudo_labels": "selection.pseudo_labels",
    "train_recognizer": "recognizers.api",
}

# A literal list, which type checkers can read.
__all__ = [
    "AnnotationPending",
    "Corpus",
    "Ledger",
    "Teacher",
    "TrainingSet",
    "TrainingState",
    "UserError",
    "Word",
    "compare_systems",
    "compute_wer",
    "fit_calibrator",
    "load_dataset",
    "load_hypotheses",
    "load_recognizer",
    "load_settings",
    "plan_annotation",
    "run_acquisition_cycle",
    "run_self_training",
    "select_pseudo_labels",
    "train_recognizer",
]

if not TYPE_CHECKING:  # a visible `__getattr__` would make type checkers accept any name

    def __getattr__(name: str) -> object:
        if name not in _MODULES_BY_NAME:
            raise AttributeError(f"module 'pyhardmine' has no attribute '{name}'")
        module = __import__(f"pyhardmine.{_MODULES_BY_NAME[name]}", fromlist=[name])
        return getattr(module, name)


def __dir__() -> list[str]:
    return [*globals(), *__all__]
