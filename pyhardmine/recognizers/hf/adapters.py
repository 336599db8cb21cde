"""Low-rank adaptation (LoRA), which needs no gradient or optimizer state for the base weights."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from torch import nn

from pyhardmine.common.lazy import import_lazily

if TYPE_CHECKING:
    import peft
else:
    peft = import_lazily("peft")

ALPHA = 32
"""The update is scaled by this over the rank, so the best learning rate varies little with rank."""
LEARNING_RATE_FACTOR = 10
"""Adapters need a higher learning rate than full fine-tuning."""
WHISPER_OUTPUT_LAYER = "proj_out"
CTC_OUTPUT_LAYERS = ("lm_head", "ctc_head")


@contextmanager
def train_adapters(network: Any, rank: int) -> Iterator[nn.ParameterList]:
    """Add adapters to the hidden linear layers, and merge them in when the block ends.

    Yields:
        The parameters to train: the adapters, and a CTC output layer, which may have new letters.
    """
    output_layers = (WHISPER_OUTPUT_LAYER, *CTC_OUTPUT_LAYERS)
    layer_names = [
        name
        for name, module in network.named_modules()
        if isinstance(module, nn.Linear) and name not in output_layers
    ]
    config = peft.LoraConfig(r=rank, lora_alpha=ALPHA, target_modules=layer_names)
    adapted_network = peft.get_peft_model(network, config)
    for name, module in network.named_children():
        if name in CTC_OUTPUT_LAYERS:
            module.requires_grad_()
    yield nn.ParameterList(item for item in network.parameters() if item.requires_grad)
    adapted_network.merge_and_unload()
