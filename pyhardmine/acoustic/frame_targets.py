"""Frame-level training targets for a new acoustic model, from any other model's alignments."""

import shutil
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pyhardmine.common.errors import UserError
from pyhardmine.data.supervision import group_contiguous_spans
from pyhardmine.decoding.acoustic_model import AcousticModel, TrainingRequest
from pyhardmine.decoding.alignment import ALIGNMENT_DIRECTORY, align_segments
from pyhardmine.decoding.segments import FeatureSegment, SupervisedSegments, merge_spans
from pyhardmine.decoding.shards import SHARD_DIRECTORY, expand_frame_weights
from pyhardmine.decoding.topology import SINGLE_STATE_HMM, write_topology
from pyhardmine.execution.scratch import open_scratch_directory
from pyhardmine.features.archives import read_feature_entry
from pyhardmine.features.protocols import FrontEnd
from pyhardmine.features.store import FeatureCache
from pyhardmine.formats.archives import FloatArray, read_integer_vectors

PDF_COUNT_TOKEN = b"<NUMPDFS> "


@dataclass(frozen=True)
class FrameBatch:
    """The frames of one segment.

    Attributes:
        features: Shape (frames, dimension), as the front end cached them.
        pdf_ids: Shape (frames,).
        weights: Shape (frames,), from the supervision.
    """

    features: FloatArray
    pdf_ids: NDArray[np.int32]
    weights: FloatArray


@dataclass(frozen=True)
class FrameTargets:
    """The pdf id of every frame that aligned. Iteration reads one segment at a time.

    Attributes:
        pdf_count: The number of log-likelihoods that the model must output per frame.
        alignments: Each segment with its pdf ids.
    """

    pdf_count: int
    alignments: list[tuple[FeatureSegment, NDArray[np.int32]]]

    def __iter__(self) -> Iterator[FrameBatch]:
        for segment, pdf_ids in self.alignments:
            # Two front ends can round a segment's boundaries differently.
            frame_count = min(segment.frame_count, len(pdf_ids))
            yield FrameBatch(
                features=read_feature_entry(segment.feature_entry)[:frame_count],
                pdf_ids=pdf_ids[:frame_count],
                weights=expand_frame_weights(segment)[:frame_count],
            )


def make_frame_targets(
    request: TrainingRequest[Any], front_end: FrontEnd, *, hmm_states: str = SINGLE_STATE_HMM
) -> FrameTargets:
    """Write `final.mdl` and `tree` for a monophone model, and return its training targets.

    Args:
        request: Its `initial_model` aligns the supervision, whatever its front end and topology.
        front_end: That of the new model, which outputs one frame per input frame.
        hmm_states: The HMM of every phone. See `write_topology`.
    """
    initial_model = request.initial_model
    if initial_model is None:
        raise UserError("Frame targets need an initial model. Register a seed backend.")
    subsampling_factor = _get_subsampling_factor(initial_model, front_end)
    target_segments = _pair_segments(request, initial_model.front_end, front_end)
    source_data = SupervisedSegments(
        segments=list(target_segments),
        utterance_ids=request.data.utterance_ids,
        sample_rate=request.data.sample_rate,
        frame_seconds=initial_model.front_end.frame_seconds,
        human_spans=request.data.human_spans,
    )

    inputs = {"lang": request.lang_directory, "model": initial_model.model_directory}
    with open_scratch_directory(
        request.output_directory, request.job_settings, inputs=inputs, resumable=True
    ) as scratch_directory:
        shards = align_segments(
            scratch_directory, initial_model, source_data, request.output_directory
        )
        target_directory = scratch_directory.path / "targets"
        write_topology(request.lang_directory, target_directory / "topo", hmm_states)
        scratch_directory.run_script(
            "steps/hmm/make_frame_targets.sh",
            SHARD_DIRECTORY,
            "lang",
            ALIGNMENT_DIRECTORY,
            "targets",
            subsampling_factor=subsampling_factor,
        )
        alignments = []
        for shard_number, shard in enumerate(shards, 1):
            with (target_directory / f"pdfs.{shard_number}").open("rb") as stream:
                for key, pdf_ids in read_integer_vectors(stream):
                    alignments.append((target_segments[shard[key]], pdf_ids))
        shutil.copy(target_directory / "final.mdl", request.output_directory)
        shutil.copy(target_directory / "final.tree", request.output_directory / "tree")
    return FrameTargets(_read_pdf_count(request.output_directory / "final.mdl"), alignments)


def _get_subsampling_factor(initial_model: AcousticModel, front_end: FrontEnd) -> int:
    ratio = front_end.frame_seconds / initial_model.frame_seconds
    if not np.isclose(ratio, round(ratio)):
        raise UserError(
            f"frame_seconds={front_end.frame_seconds} is not a multiple of the frame shift of "
            f"{initial_model.model_directory} ({initial_model.frame_seconds} s). Start from a GMM."
        )
    return round(ratio)


def _pair_segments(
    request: TrainingRequest[Any], source_front_end: FrontEnd, target_front_end: FrontEnd
) -> dict[FeatureSegment, FeatureSegment]:
    """Map each segment of the source features to the same interval of the target features."""
    target_segments = {}
    for training_set in request.training_sets:
        dataset = training_set.dataset
        source_index = FeatureCache(dataset, source_front_end).read_index(request.data.sample_rate)
        target_index = FeatureCache(dataset, target_front_end).read_index(request.data.sample_rate)
        for spans in group_contiguous_spans(training_set.read_spans(), dataset.utterances):
            source_segment = merge_spans(source_index, spans)
            target_segment = merge_spans(target_index, spans)
            if source_segment is not None and target_segment is not None:
                target_segments[source_segment] = target_segment
    return target_segments


def _read_pdf_count(model_path: Path) -> int:
    model_bytes = model_path.read_bytes()
    offset = model_bytes.index(PDF_COUNT_TOKEN) + len(PDF_COUNT_TOKEN)
    return int(struct.unpack_from("<xi", model_bytes, offset)[0])
