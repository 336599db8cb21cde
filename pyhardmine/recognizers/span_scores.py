"""How well given words fit given audio, under any backend's model."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from pyhardmine.common.lazy import import_lazily
from pyhardmine.data.data_directory import DataDirectory
from pyhardmine.data.supervision import Span
from pyhardmine.decoding import transcript_scores
from pyhardmine.decoding.model_files import validate_lang_directory
from pyhardmine.execution.executor import submit_job
from pyhardmine.recognizers.hf.backend import HfRecognizer
from pyhardmine.recognizers.hybrid import HybridRecognizer
from pyhardmine.recognizers.protocols import Recognizer

if TYPE_CHECKING:
    from pyhardmine.recognizers.hf import span_scores as hf_span_scores
else:
    hf_span_scores = import_lazily("pyhardmine.recognizers.hf.span_scores")


def score_spans(
    recognizer: Recognizer, dataset: DataDirectory, spans: Sequence[Span], output_directory: Path
) -> list[float] | None:
    """Score each span's words on its audio. Higher is better, and -inf means that they do not fit.

    Only the scores of spans with the same interval and texts of similar length are comparable.

    Returns:
        None if the recognizer is a custom one, which has no likelihoods.
    """
    match model := recognizer.get_trainable_model():
        case HybridRecognizer():
            return transcript_scores.score_spans(
                model.acoustic_model,
                validate_lang_directory(model.lang_directory),
                dataset,
                spans,
                output_directory,
                model.job_settings,
            )
        case HfRecognizer():
            job = partial(_score_with_pretrained_model, model, dataset, spans)
            return submit_job(job, output_directory, model.job_settings, neural=True)
        case _:
            return None


def _score_with_pretrained_model(
    model: HfRecognizer, dataset: DataDirectory, spans: Sequence[Span]
) -> list[float]:
    """Only the job imports torch, not the process that submits it."""
    return hf_span_scores.score_spans(model.model_directory, dataset, spans, model.job_settings)
