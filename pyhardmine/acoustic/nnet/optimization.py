"""Fitting a network to its examples, with checkpoints.

On a CPU, a batch is split into micro-batches of a fixed size, and each thread takes whole
micro-batches. That is faster than parallelizing each operation, and the sums do not depend on the
number of threads.
"""

import logging
from collections.abc import Callable
from concurrent.futures import Executor, ThreadPoolExecutor
from functools import partial
from itertools import islice
from pathlib import Path

import torch
from threadpoolctl import threadpool_limits
from torch import Tensor

from pyhardmine.acoustic.nnet.adaptation import fit_adaptation_target
from pyhardmine.acoustic.nnet.batches import ChunkBatch, FrameDataset
from pyhardmine.acoustic.nnet.constants import NETWORK_FILE
from pyhardmine.acoustic.nnet.muon import Muon
from pyhardmine.acoustic.nnet.network import (
    AcousticNetwork,
    NetworkShape,
    read_network,
    write_network,
)
from pyhardmine.acoustic.nnet.plan import TrainingPlan
from pyhardmine.acoustic.nnet.sequence_loss import BigramMmiLoss
from pyhardmine.execution.process import retain_freed_memory
from pyhardmine.training.checkpoints import Checkpointer
from pyhardmine.training.devices import choose_device, configure_torch, enable_mixed_precision
from pyhardmine.training.schedules import LinearSchedule, set_learning_rate

logger = logging.getLogger(__name__)

CPU_MICRO_BATCH_SIZE = 8
MUON_LEARNING_RATE = 0.02
ADAM_LEARNING_RATE = 0.004
ADAM_BETAS = (0.9, 0.98)
ADAM_WEIGHT_DECAY = 0.01
WARMUP_STEPS = 20
DECAY_FRACTION = 0.7
SEQUENCE_LOSS_FRACTION = 0.5
"""The fraction of the steps, at the end, that use the sequence loss."""
CROSS_ENTROPY_WEIGHT = 0.3
"""The weight of the frame-level loss beside the sequence loss."""
MAX_TARGET_SPEAKERS = 200
"""The number of speakers to which the adaptation target is fitted."""
CHECKPOINT_FILE = "checkpoint"
CHECKPOINT_INTERVAL_SECONDS = 60


class NetworkOptimizer:
    """Updates the blocks' weight matrices with Muon, and the other parameters with AdamW."""

    def __init__(
        self,
        network: AcousticNetwork,
        bigram_probabilities: Tensor,
        step_count: int,
        device: torch.device,
    ) -> None:
        self.device = device
        self.network = network.to(device)
        self.schedule = LinearSchedule(
            step_count=step_count, warmup_steps=WARMUP_STEPS, decay_fraction=DECAY_FRACTION
        )
        self._sequence_loss = BigramMmiLoss(bigram_probabilities.to(device))

        matrices = [parameter for parameter in network.blocks.parameters() if parameter.ndim == 2]
        matrix_ids = {id(matrix) for matrix in matrices}
        self._adam_parameters = [
            parameter for parameter in network.parameters() if id(parameter) not in matrix_ids
        ]
        self.muon = Muon(matrices)
        self.adam = torch.optim.AdamW(
            self._adam_parameters, betas=ADAM_BETAS, weight_decay=ADAM_WEIGHT_DECAY
        )

    def run_step(self, step: int, batch: ChunkBatch, thread_pool: Executor) -> Tensor:
        """Update the parameters once, and return the batch's cross-entropy per frame."""
        loss, gradients = self._accumulate_gradients(step, batch, thread_pool)
        learning_rate_scale = self.schedule.get_scale(step)
        matrix_count = len(self.muon.matrices)

        muon_learning_rate = learning_rate_scale * MUON_LEARNING_RATE
        muon_updates = [
            thread_pool.submit(self._update_matrix, index, gradient, muon_learning_rate)
            for index, gradient in enumerate(gradients[:matrix_count])
        ]
        adam_gradients = gradients[matrix_count:]
        for parameter, gradient in zip(self._adam_parameters, adam_gradients, strict=True):
            parameter.grad = gradient
        set_learning_rate(self.adam, learning_rate_scale * ADAM_LEARNING_RATE)
        self.adam.step()
        for update in muon_updates:
            update.result()
        return loss

    def _update_matrix(self, index: int, gradient: Tensor, learning_rate: float) -> None:
        with enable_mixed_precision(self.device):
            self.muon.update_matrix(index, gradient, learning_rate)

    def _accumulate_gradients(
        self, step: int, batch: ChunkBatch, thread_pool: Executor
    ) -> tuple[Tensor, tuple[Tensor, ...]]:
        """Sum the losses and the gradients of the micro-batches, always in the same order."""
        batch_size = len(batch.pdf_ids)
        micro_batch_size = CPU_MICRO_BATCH_SIZE if self.device.type == "cpu" else batch_size
        micro_batches = [
            ChunkBatch._make(array[start : start + micro_batch_size] for array in batch)
            for start in range(0, batch_size, micro_batch_size)
        ]
        compute_gradients = partial(
            self._compute_gradients,
            total_weight=max(1.0, float(batch.weights.sum())),
            use_sequence_loss=self.schedule.get_remaining_fraction(step) < SEQUENCE_LOSS_FRACTION,
        )
        results = thread_pool.map(compute_gradients, micro_batches)
        total_loss, total_gradients = next(results)
        for loss, gradients in results:
            total_loss.add_(loss)
            for total_gradient, gradient in zip(total_gradients, gradients, strict=True):
                total_gradient.add_(gradient)
        return total_loss, total_gradients

    def _compute_gradients(
        self, micro_batch: ChunkBatch, *, total_weight: float, use_sequence_loss: bool
    ) -> tuple[Tensor, tuple[Tensor, ...]]:
        """Return a micro-batch's part of the cross-entropy, and of Muon's and AdamW's gradients."""
        cepstra = torch.from_numpy(micro_batch.cepstra).to(self.device)
        pdf_ids = torch.from_numpy(micro_batch.pdf_ids).to(self.device)[..., None]
        weights = torch.from_numpy(micro_batch.weights).to(self.device)[..., None] / total_weight
        with enable_mixed_precision(self.device):
            logits = self.network(cepstra).float()

        # Both losses have closed-form gradients, so autograd starts from the logits.
        with torch.no_grad():
            one_hot_targets = torch.zeros_like(logits).scatter_(2, pdf_ids, 1)
            log_posteriors = logits.log_softmax(2)
            loss = -(log_posteriors.gather(2, pdf_ids) * weights).sum()
            logit_gradient = log_posteriors.exp() - one_hot_targets
            if use_sequence_loss:
                sequence_gradient = self._sequence_loss.compute_gradient(
                    self.network.compute_log_likelihoods(logits), one_hot_targets
                )
                logit_gradient = CROSS_ENTROPY_WEIGHT * logit_gradient + sequence_gradient
        parameters = [*self.muon.matrices, *self._adam_parameters]
        return loss, torch.autograd.grad(logits, parameters, logit_gradient * weights)


def optimize_network(
    plan: TrainingPlan,
    examples_directory: Path,
    output_directory: Path,
    *,
    initial_network_path: Path | None,
    thread_count: int,
    gpu_request: bool | None,
) -> None:
    """Write network.npz, resuming from the checkpoint in `output_directory` if there is one.

    Args:
        plan: The hyperparameters.
        examples_directory: The output of steps/nnet/make_examples.sh.
        output_directory: Receives the checkpoint and the network.
        initial_network_path: A network to continue from, if its shape is that of the plan.
        thread_count: The CPU threads, which do not affect the result.
        gpu_request: As `choose_device` takes it.
    """
    device = choose_device(gpu_request)
    retain_freed_memory()
    with configure_torch(thread_count=1, seed=plan.seed), threadpool_limits(1):
        dataset = FrameDataset(examples_directory, plan.seed)
        network = _initialize_network(plan, dataset, initial_network_path)
        speaker_transforms = dataset.estimate_speaker_transforms(network.adaptation_target)
        log_priors, bigram_probabilities = dataset.estimate_pdf_statistics()
        network.log_priors = torch.from_numpy(log_priors)

        parameter_count = sum(parameter.numel() for parameter in network.parameters())
        logger.info(
            "  %.1f million parameters, %s steps on %s",
            parameter_count / 1e6,
            f"{plan.step_count:,}",
            device.type,
        )
        _run_training_loop(
            NetworkOptimizer(
                network, torch.from_numpy(bigram_probabilities), plan.step_count, device
            ),
            partial(dataset.make_batch, plan=plan, speaker_transforms=speaker_transforms),
            output_directory / CHECKPOINT_FILE,
            thread_count,
        )
    write_network(output_directory / NETWORK_FILE, network)


def _initialize_network(
    plan: TrainingPlan, dataset: FrameDataset, initial_network_path: Path | None
) -> AcousticNetwork:
    shape = NetworkShape(plan.width, plan.block_count, dataset.pdf_count)
    if initial_network_path is not None:
        initial_network = read_network(initial_network_path)
        if initial_network.shape == shape:
            return initial_network
    network = AcousticNetwork(shape)
    speakers = [data for _, data in islice(dataset.iterate_speakers(), MAX_TARGET_SPEAKERS)]
    network.set_adaptation_target(fit_adaptation_target(speakers, dataset.pdf_count))
    return network


def _run_training_loop(
    optimizer: NetworkOptimizer,
    make_batch: Callable[[int], ChunkBatch],
    checkpoint_path: Path,
    thread_count: int,
) -> None:
    checkpointer = Checkpointer(
        checkpoint_path,
        [optimizer.network, optimizer.adam, optimizer.muon],
        step_count=optimizer.schedule.step_count,
        interval_seconds=CHECKPOINT_INTERVAL_SECONDS,
    )
    first_step = checkpointer.restore()
    recent_losses = []
    with ThreadPoolExecutor(thread_count) as thread_pool:
        prefetched_batch = thread_pool.submit(make_batch, first_step)
        for step in range(first_step, optimizer.schedule.step_count):
            batch = prefetched_batch.result()
            prefetched_batch = thread_pool.submit(make_batch, step + 1)
            recent_losses.append(optimizer.run_step(step, batch, thread_pool))
            if checkpointer.is_due:
                checkpointer.save(step + 1, torch.stack(recent_losses).mean().item())
                recent_losses.clear()
