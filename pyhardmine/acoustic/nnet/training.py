"""Training: align with the initial model, write examples, and fit the network to them."""

import logging
import shutil
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from pyhardmine.acoustic.nnet.constants import NETWORK_FILE
from pyhardmine.acoustic.nnet.plan import TrainingPlan, make_training_plan
from pyhardmine.common.errors import UserError
from pyhardmine.common.lazy import import_lazily
from pyhardmine.common.messages import format_duration
from pyhardmine.config.settings import NnetSettings
from pyhardmine.decoding.acoustic_model import FeatureTransform, TrainingRequest
from pyhardmine.decoding.alignment import ALIGNMENT_DIRECTORY, align_segments
from pyhardmine.decoding.metadata import read_metadata
from pyhardmine.decoding.shards import SHARD_DIRECTORY
from pyhardmine.decoding.topology import write_single_state_topology
from pyhardmine.execution.executor import submit_job
from pyhardmine.execution.resources import get_gpu_request, get_thread_count
from pyhardmine.execution.scratch import ScratchDirectory, open_scratch_directory

if TYPE_CHECKING:
    from pyhardmine.acoustic.nnet import optimization
else:
    optimization = import_lazily("pyhardmine.acoustic.nnet.optimization")

logger = logging.getLogger(__name__)

# Subdirectories of the scratch directory.
TREE_DIRECTORY = "tree"
EXAMPLES_DIRECTORY = "examples"
OPTIMIZATION_DIRECTORY = "fit"


def train_network(request: TrainingRequest[NnetSettings], *, is_initial_network: bool) -> None:
    """Write final.mdl, tree and network.npz.

    Args:
        request: The data, the settings and the initial model.
        is_initial_network: Whether the initial model is a network, whose tree is then kept, and
            whose parameters are too if their shapes agree. From a GMM, a new tree is built.
    """
    initial_model = request.initial_model
    if initial_model is None:
        raise UserError("initial_model is None, and a network needs a GMM or a network to align.")
    initial_directory = initial_model.model_directory
    initial_metadata = read_metadata(initial_directory)
    if not is_initial_network and initial_model.feature_transform is not FeatureTransform.FMLLR:
        raise UserError(
            f"{initial_directory} is a model of backend {initial_metadata.backend}, from which no "
            "tree can be built. Give a GMM or a network as the initial model, or none."
        )
    plan = make_training_plan(
        request.settings,
        seconds=request.data.seconds,
        sample_rate=request.data.sample_rate,
        initial_seconds=initial_metadata.training_seconds if is_initial_network else 0,
    )

    output_directory = request.output_directory
    inputs = {"lang": request.lang_directory, "model": initial_directory}
    with open_scratch_directory(
        output_directory, request.job_settings, inputs=inputs, resumable=True
    ) as scratch_directory:
        logger.info("  aligning %s of speech", format_duration(request.data.seconds))
        align_segments(scratch_directory, initial_model, request.data, output_directory)
        if is_initial_network:
            alignment_name = ALIGNMENT_DIRECTORY
            tree_directory = initial_directory
            initial_network_path = initial_directory / NETWORK_FILE
        else:
            _build_tree(scratch_directory, request.lang_directory, plan.max_pdf_count)
            alignment_name = TREE_DIRECTORY
            tree_directory = scratch_directory.path / TREE_DIRECTORY
            initial_network_path = None
        scratch_directory.run_script(
            "steps/nnet/make_examples.sh",
            SHARD_DIRECTORY,
            "lang",
            alignment_name,
            EXAMPLES_DIRECTORY,
        )

        job = partial(
            _run_job,
            plan,
            scratch_directory.path,
            initial_network_path,
            thread_count=get_thread_count(request.job_settings),
            gpu_request=get_gpu_request(request.job_settings),
        )
        job_directory = scratch_directory.path / OPTIMIZATION_DIRECTORY
        submit_job(job, job_directory, request.job_settings, neural=True)
        for name in ("final.mdl", "tree"):
            shutil.copy(tree_directory / name, output_directory)
        scratch_directory.move_output(
            f"{OPTIMIZATION_DIRECTORY}/{NETWORK_FILE}", output_directory / NETWORK_FILE
        )


def _build_tree(
    scratch_directory: ScratchDirectory, lang_directory: Path, max_pdf_count: int
) -> None:
    """Build a tree from the GMM's alignments, and convert them to its states."""
    write_single_state_topology(lang_directory, scratch_directory.path / TREE_DIRECTORY / "topo")
    scratch_directory.run_script(
        "steps/nnet/make_tree.sh",
        SHARD_DIRECTORY,
        "lang",
        ALIGNMENT_DIRECTORY,
        TREE_DIRECTORY,
        outputs=max_pdf_count,
    )


def _run_job(
    plan: TrainingPlan,
    scratch_path: Path,
    initial_network_path: Path | None,
    *,
    thread_count: int,
    gpu_request: bool | None,
) -> None:
    """Fit the network. Only the job imports torch, not the process that submits it."""
    optimization.optimize_network(
        plan,
        scratch_path / EXAMPLES_DIRECTORY,
        scratch_path / OPTIMIZATION_DIRECTORY,
        initial_network_path=initial_network_path,
        thread_count=thread_count,
        gpu_request=gpu_request,
    )
