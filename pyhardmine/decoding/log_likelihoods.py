"""The job that feeds the decoder: features on stdin, and log-likelihoods on stdout.

usage: python3 -m pyhardmine.decoding.log_likelihoods CLASS_FILE MODEL_DIRECTORY [SAMPLE_ARCHIVE]

SAMPLE_ARCHIVE holds a sample of each speaker's features, to which the model adapts.
"""

import importlib
import sys
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

import numpy as np

from pyhardmine.common.errors import UserError
from pyhardmine.decoding.acoustic_model import AcousticModel
from pyhardmine.decoding.shard_keys import get_speaker_index
from pyhardmine.formats.archives import FloatArray, read_matrices, write_matrix

type _Entry = tuple[str, FloatArray]


def _import_model_class(class_file: Path) -> type[AcousticModel]:
    """Import the class that `configure_shards` recorded."""
    module_name, class_name, import_root = class_file.read_text("utf-8").split("\n", 2)
    sys.path.append(import_root)
    model_class: type[AcousticModel] = getattr(importlib.import_module(module_name), class_name)
    return model_class


def _get_speaker(entry: _Entry) -> int:
    return get_speaker_index(entry[0])


def _write_log_likelihoods(model: AcousticModel, entries: Iterator[_Entry]) -> None:
    for key, features in entries:
        log_likelihoods = np.asarray(model.compute_log_likelihoods(features), np.float32)
        write_matrix(sys.stdout.buffer, key, log_likelihoods)


def _run_job(class_file: Path, model_directory: Path, sample_path: Path | None = None) -> None:
    model = _import_model_class(class_file)(model_directory)
    entries = read_matrices(sys.stdin.buffer)
    if sample_path is None:
        _write_log_likelihoods(model, entries)
        return
    # Both archives list the same speakers in the same order.
    with sample_path.open("rb") as sample_stream:
        samples = groupby(read_matrices(sample_stream), _get_speaker)
        speakers = groupby(entries, _get_speaker)
        for (_, sample_entries), (_, speaker_entries) in zip(samples, speakers, strict=True):
            adapted_model = model.adapt_to_speaker([features for _, features in sample_entries])
            _write_log_likelihoods(adapted_model, speaker_entries)


if __name__ == "__main__":
    try:
        _run_job(*map(Path, sys.argv[1:]))
    except UserError as error:
        sys.exit(str(error))
