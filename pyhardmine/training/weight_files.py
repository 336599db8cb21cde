"""The files in which transformers saves a model's weights. This module does not import torch."""

from pathlib import Path

import msgspec

from pyhardmine.common.json_files import parse_json

WEIGHT_FILES = ("model.safetensors", "pytorch_model.bin")  # in order of preference


class _WeightIndex(msgspec.Struct):
    weight_map: dict[str, str]


def list_weight_files(directory: Path) -> list[Path]:
    """List the files that transformers would load weights from, of which shards may be missing."""
    for name in WEIGHT_FILES:
        if (directory / name).is_file():
            return [directory / name]
        index_path = directory / f"{name}.index.json"
        if index_path.is_file():
            advice = "Download it again."
            index = parse_json(index_path.read_bytes(), _WeightIndex, str(index_path), advice)
            return [directory / shard_name for shard_name in sorted(set(index.weight_map.values()))]
    return []
