"""Fitting the head to its examples, with checkpoints.

On a CPU, a batch is split into a fixed number of micro-batches, and each thread takes whole
micro-batches, so the result does not depend on the number of threads.
"""

import logging
from collections.abc import Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from functools import partial
from itertools import accumulate, chain, islice
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import torch
from safetensors.torch import save_file
from torch import Tensor

from pyhardmine.acoustic.encoder.batches import (
    AugmentedExample,
    CtcExample,
    draw_dropout_scales,
    draw_input_scales,
    estimate_input_statistics,
    load_augmented_example,
)
from pyhardmine.acoustic.encoder.head import HEAD_FILE, CtcHead, read_head, write_head
from pyhardmine.acoustic.encoder.network import GAP_FRAMES, HeadNetwork, compute_ctc_loss
from pyhardmine.acoustic.encoder.plan import TrainingStep, plan_training
from pyhardmine.acoustic.encoder.reference import TUNED_LAYERS_FILE, EncoderReference
from pyhardmine.acoustic.nnet.muon import Muon
from pyhardmine.common.files import write_atomically
from pyhardmine.common.lazy import import_lazily
from pyhardmine.config.settings import EncoderSettings, JobSettings
from pyhardmine.execution.process import retain_freed_memory
from pyhardmine.execution.resources import get_gpu_request, get_thread_count
from pyhardmine.formats.archives import FloatArray
from pyhardmine.training.checkpoints import Checkpointer
from pyhardmine.training.devices import choose_device, configure_torch, enable_mixed_precision

if TYPE_CHECKING:
    from pyhardmine.acoustic.encoder import tuned_layers
else:
    tuned_layers = import_lazily("pyhardmine.acoustic.encoder.tuned_layers")

logger = logging.getLogger(__name__)

MICRO_BATCH_COUNT = 4
MUON_LEARNING_RATE = 0.03
ADAM_LEARNING_RATE = 0.004
ADAM_BETAS = (0.9, 0.98)
ADAM_WEIGHT_DECAY = 0.01
TUNED_LEARNING_RATE = 0.0001
RESIDUAL_DROPOUT = 0.3
BLANK_PENALTY = 1.5
"""What `encoder.blank_penalty=null` stands for."""
CHECKPOINT_FILE = "checkpoint"
CHECKPOINT_INTERVAL_SECONDS = 60


class HeadOptimizer:
    """Updates the hidden weight matrices with Muon, and the other parameters with AdamW."""

    def __init__(
        self,
        network: HeadNetwork,
        layers: tuned_layers.TunedLayers | None,
        *,
        seed: int,
        device: torch.device,
    ) -> None:
        self._layers = layers
        self._seed = seed
        self._device = device
        self.network = network.to(device)
        matrices: list[Tensor] = []
        self._adam_parameters: list[Tensor] = []
        for name, parameter in network.named_parameters():
            if name.endswith("weight") and not name.startswith("output"):
                matrices.append(parameter)
            else:
                self._adam_parameters.append(parameter)
        self.muon = Muon(matrices)
        groups = [{"params": list(self._adam_parameters), "peak_lr": ADAM_LEARNING_RATE}]
        if layers is not None:
            groups.append({"params": list(layers.parameters()), "peak_lr": TUNED_LEARNING_RATE})
            self._adam_parameters += layers.parameters()
        self.adam = torch.optim.AdamW(groups, betas=ADAM_BETAS, weight_decay=ADAM_WEIGHT_DECAY)

    def run_step(self, step_index: int, step: TrainingStep, thread_pool: Executor) -> float:
        """Update the parameters once, and return the batch's unweighted loss per frame."""
        batch = step.examples
        part_count = min(len(batch), MICRO_BATCH_COUNT) if self._device.type == "cpu" else 1
        micro_batches = [batch[index::part_count] for index in range(part_count)]
        generators = np.random.default_rng([self._seed, step_index]).spawn(part_count)
        frame_count = sum(example.segment.frame_count for example in batch)
        compute_gradients = partial(
            self._compute_gradients,
            masks_per_frame=step.masks_per_frame,
            loss_scale=1 / frame_count,
        )
        results = thread_pool.map(compute_gradients, micro_batches, generators)
        total_loss, gradients = next(results)
        for loss, part_gradients in results:
            total_loss += loss
            for gradient, part_gradient in zip(gradients, part_gradients, strict=True):
                gradient.add_(part_gradient)

        matrix_count = len(self.muon.matrices)
        update_matrix = partial(self._update_matrix, step.learning_rate_scale * MUON_LEARNING_RATE)
        list(thread_pool.map(update_matrix, range(matrix_count), gradients))
        for parameter, gradient in zip(
            self._adam_parameters, gradients[matrix_count:], strict=True
        ):
            parameter.grad = gradient
        for group in self.adam.param_groups:
            group["lr"] = step.learning_rate_scale * group["peak_lr"]
        self.adam.step()
        return total_loss

    def _update_matrix(self, learning_rate: float, index: int, gradient: Tensor) -> None:
        with enable_mixed_precision(self._device):
            self.muon.update_matrix(index, gradient, learning_rate)

    def _compute_gradients(
        self,
        examples: Sequence[CtcExample],
        generator: np.random.Generator,
        *,
        masks_per_frame: float,
        loss_scale: float,
    ) -> tuple[float, tuple[Tensor, ...]]:
        """Return a micro-batch's part of the loss, and of Muon's and then AdamW's gradients."""
        loaded_examples = [
            load_augmented_example(example, masks_per_frame, generator) for example in examples
        ]
        frame_weights = [self._to_tensor(example.weights) for example in loaded_examples]
        frame_mask = _concatenate_with_gaps([torch.ones_like(weights) for weights in frame_weights])
        shape = (len(self.network.blocks), len(frame_mask), self.network.input.out_features)
        dropout_scales = self._to_tensor(draw_dropout_scales(shape, RESIDUAL_DROPOUT, generator))
        with enable_mixed_precision(self._device):
            inputs = [self._compute_inputs(example, generator) for example in loaded_examples]
            logits = self.network(
                _concatenate_with_gaps(inputs), frame_mask, dropout_scales
            ).float()

        lengths = [len(weights) for weights in frame_weights]
        offsets = accumulate((length + GAP_FRAMES for length in lengths), initial=0)
        segment_logits = [
            logits[offset : offset + length]
            for offset, length in zip(offsets, lengths, strict=False)
        ]
        loss = loss_scale * compute_ctc_loss(segment_logits, [item.tokens for item in examples])
        # A frame's gradient is that of a cross-entropy against the CTC alignment posteriors, so
        # scaling it weights a word without cutting the segment, or its context, at that word.
        (logit_gradient,) = torch.autograd.grad(loss, logits)
        logit_gradient = logit_gradient * _concatenate_with_gaps(frame_weights)
        parameters = [*self.muon.matrices, *self._adam_parameters]
        return loss.item(), torch.autograd.grad(logits, parameters, logit_gradient)

    def _compute_inputs(self, example: AugmentedExample, generator: np.random.Generator) -> Tensor:
        """Return the head's input. Time masks precede the first layer that is trained."""
        features = self._to_tensor(example.features)
        time_mask = self._to_tensor(example.time_mask)
        if self._layers is None:
            inputs = self.network.standardize_inputs(features) * time_mask
        else:
            inputs = self.network.standardize_inputs(self._layers(features * time_mask))
        return inputs * self._to_tensor(draw_input_scales(inputs.shape, generator))

    def _to_tensor(self, array: FloatArray) -> Tensor:
        return torch.from_numpy(array).to(self._device)


def _concatenate_with_gaps(matrices: Sequence[Tensor]) -> Tensor:
    gap = matrices[0].new_zeros((GAP_FRAMES, matrices[0].shape[1]))
    return torch.cat([part for matrix in matrices for part in (matrix, gap)])


def optimize_head(
    examples: Sequence[CtcExample],
    output_directory: Path,
    *,
    token_count: int,
    initial_directory: Path | None,
    reference: EncoderReference | None = None,
    encoder_settings: EncoderSettings,
    job_settings: JobSettings,
) -> None:
    """Write head.npz and any tuned layers, resuming from a checkpoint in `output_directory`.

    Args:
        examples: The training data.
        output_directory: Receives the checkpoint and the head.
        token_count: The number of outputs, with the blank.
        initial_directory: A model with the same features, tuned layers and tokens to continue
            from. Its head is used if it has the shape in the settings.
        reference: The encoder. It is needed only to fine-tune layers.
        encoder_settings: The head's shape, the length of training, and the seed.
        job_settings: The device and the threads.
    """
    device = choose_device(get_gpu_request(job_settings))
    retain_freed_memory()
    phases = plan_training(examples, encoder_settings, is_warm_start=initial_directory is not None)
    step_count = sum(phase.step_count for phase in phases)
    steps = chain.from_iterable(phase.iterate_steps(encoder_settings.seed) for phase in phases)
    with (
        configure_torch(thread_count=1, seed=encoder_settings.seed),
        ThreadPoolExecutor(
            get_thread_count(job_settings), initializer=torch.set_num_threads, initargs=(1,)
        ) as thread_pool,
    ):
        layers = _initialize_layers(reference, initial_directory, device)
        network = _initialize_network(
            examples, layers, token_count, initial_directory, encoder_settings
        )
        modules = [network] if layers is None else [network, layers]
        parameter_count = sum(tensor.numel() for item in modules for tensor in item.parameters())
        logger.info(
            "  %.1f million parameters, %s steps on %s",
            parameter_count / 1e6,
            f"{step_count:,}",
            device.type,
        )
        optimizer = HeadOptimizer(network, layers, seed=encoder_settings.seed, device=device)
        checkpointer = Checkpointer(
            output_directory / CHECKPOINT_FILE,
            [*modules, optimizer.adam, optimizer.muon],
            step_count=step_count,
            interval_seconds=CHECKPOINT_INTERVAL_SECONDS,
        )
        recent_losses = []
        for step_index, step in islice(enumerate(steps), checkpointer.restore(), None):
            recent_losses.append(optimizer.run_step(step_index, step, thread_pool))
            if checkpointer.is_due:
                checkpointer.save(step_index + 1, float(np.mean(recent_losses)))
                recent_losses.clear()
    write_head(
        output_directory / HEAD_FILE, convert_network(network, encoder_settings.blank_penalty)
    )
    if layers is not None:
        with write_atomically(output_directory / TUNED_LAYERS_FILE) as temporary_path:
            save_file(layers.cpu().state_dict(), temporary_path)


def convert_network(network: HeadNetwork, blank_penalty: float | None = None) -> CtcHead:
    """Return a network's parameters in the form that is stored and decoded with."""
    arrays = {name: tensor.cpu().numpy() for name, tensor in network.state_dict().items()}
    if blank_penalty is None:
        blank_penalty = BLANK_PENALTY
    return CtcHead(arrays | {"blank_penalty": np.array(blank_penalty, np.float32)})


def _initialize_layers(
    reference: EncoderReference | None, initial_directory: Path | None, device: torch.device
) -> tuned_layers.TunedLayers | None:
    if reference is None or not reference.tuned_layers:
        return None
    if initial_directory is None:
        return tuned_layers.load_pretrained_layers(reference).to(device)
    path = initial_directory / TUNED_LAYERS_FILE
    return tuned_layers.read_tuned_layers(path, reference).to(device)


def _initialize_network(
    examples: Sequence[CtcExample],
    layers: tuned_layers.TunedLayers | None,
    token_count: int,
    initial_directory: Path | None,
    encoder_settings: EncoderSettings,
) -> HeadNetwork:
    mean, scale = estimate_input_statistics(examples, layers.transform_features if layers else None)
    network = HeadNetwork(
        input_size=len(mean),
        width=encoder_settings.width,
        block_count=encoder_settings.blocks,
        token_count=token_count,
    )
    network.input_mean = torch.from_numpy(mean)
    network.input_scale = torch.from_numpy(scale)
    if initial_directory is None:
        return network
    initial_head = read_head(initial_directory / HEAD_FILE)
    if _get_shapes(initial_head) == _get_shapes(convert_network(network)):
        names = network.state_dict()
        network.load_state_dict({name: torch.tensor(initial_head.arrays[name]) for name in names})
    return network


def _get_shapes(head: CtcHead) -> dict[str, tuple[int, ...]]:
    return {name: array.shape for name, array in head.arrays.items()}
