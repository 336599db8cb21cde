"""Training: convert transcripts to tokens, and fit the head to them. No alignment is needed."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pyhardmine.acoustic.encoder.batches import CtcExample
from pyhardmine.acoustic.encoder.head import HEAD_FILE
from pyhardmine.acoustic.encoder.narrowband import add_narrowband_features
from pyhardmine.acoustic.encoder.reference import (
    REFERENCE_FILE,
    TUNED_LAYERS_FILE,
    EncoderReference,
)
from pyhardmine.acoustic.encoder.tokens import (
    list_token_phones,
    read_word_tokens,
    write_transition_model,
)
from pyhardmine.common.errors import UserError
from pyhardmine.common.json_files import write_json
from pyhardmine.common.lazy import import_lazily
from pyhardmine.config.settings import EncoderSettings
from pyhardmine.decoding.acoustic_model import TrainingRequest
from pyhardmine.decoding.segments import SupervisedSegments
from pyhardmine.decoding.skipped import SKIPPED_FILE, write_skipped_supervision
from pyhardmine.execution.executor import submit_job
from pyhardmine.execution.scratch import open_scratch_directory

if TYPE_CHECKING:
    from pyhardmine.acoustic.encoder import optimization
else:
    optimization = import_lazily("pyhardmine.acoustic.encoder.optimization")

OPTIMIZATION_DIRECTORY = "fit"
SKIPPED_REASON = "too short for its transcript, or its weight is 0"


def train_head(
    request: TrainingRequest[EncoderSettings],
    reference: EncoderReference,
    initial_directory: Path | None,
) -> None:
    """Write head.npz, encoder.json, final.mdl, tree, `skipped` and any tuned layers.

    Args:
        request: The data and the settings.
        reference: The encoder that computed the features.
        initial_directory: A model with the same features and tuned layers, to continue from.
    """
    output_directory = request.output_directory
    examples = make_examples(request.data, request.lang_directory)
    segments = (example.segment for example in examples)
    write_skipped_supervision(output_directory, request.data, segments, SKIPPED_REASON)
    if not examples:
        raise UserError(
            f"No utterance can be trained on: see {output_directory / SKIPPED_FILE}. Check that "
            "the transcripts match the audio, which may have at most one phone per "
            f"{request.data.frame_seconds} s."
        )
    if request.settings.narrowband:
        labeled = request.training_sets[0].dataset
        examples = add_narrowband_features(examples, labeled, reference, request.job_settings)
    with open_scratch_directory(
        output_directory, request.job_settings, resumable=True
    ) as scratch_directory:
        job_directory = scratch_directory.path / OPTIMIZATION_DIRECTORY
        job_directory.mkdir(exist_ok=True)
        job = partial(
            _run_job,
            examples,
            job_directory,
            token_count=len(list_token_phones(request.lang_directory)),
            initial_directory=initial_directory,
            reference=reference,
            encoder_settings=request.settings,
            job_settings=request.job_settings,
        )
        submit_job(job, job_directory, request.job_settings, neural=True)
        (output_directory / TUNED_LAYERS_FILE).unlink(missing_ok=True)
        for name in (HEAD_FILE, TUNED_LAYERS_FILE) if reference.tuned_layers else (HEAD_FILE,):
            scratch_directory.move_output(
                f"{OPTIMIZATION_DIRECTORY}/{name}", output_directory / name
            )
    write_transition_model(request.lang_directory, output_directory, request.job_settings)
    write_json(output_directory / REFERENCE_FILE, reference)


def make_examples(data: SupervisedSegments, lang_directory: Path) -> list[CtcExample]:
    """Return the segments that have a positive weight, and enough frames for their tokens."""
    words = {word for segment in data.segments for word in segment.words}
    word_tokens = read_word_tokens(lang_directory, words)
    examples = []
    for segment in data.segments:
        tokens = [token for word in segment.words for token in word_tokens[word]]
        example = CtcExample(segment, tokens)
        has_weight = any(weight > 0 for weight, _ in segment.weight_runs)
        if has_weight and example.min_frame_count <= segment.frame_count:
            examples.append(example)
    return examples


def _run_job(examples: list[CtcExample], job_directory: Path, **options: Any) -> None:
    """Fit the head. Only the job imports torch, not the process that submits it."""
    optimization.optimize_head(examples, job_directory, **options)
