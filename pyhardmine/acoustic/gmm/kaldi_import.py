"""Importing a GMM that one of Kaldi's own recipes trained."""

import re
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pyhardmine.acoustic.gmm.mixtures import GaussianMixtures
from pyhardmine.common.errors import UserError
from pyhardmine.common.files import read_lines, write_lines
from pyhardmine.config.settings import JobSettings
from pyhardmine.decoding.model_files import remove_optional_files, validate_phone_sets
from pyhardmine.execution.scratch import open_scratch_directory
from pyhardmine.features.front_ends import GMM_CEPSTRUM_COUNT
from pyhardmine.formats.archives import FloatArray, read_matrices, write_matrix

# The supported options of each file, with Kaldi's defaults.
CMVN_DEFAULTS = {"norm-means": 1, "norm-vars": 0}
SPLICE_DEFAULTS = {"left-context": 4, "right-context": 4}
DELTA_DEFAULTS = {"delta-order": 2, "delta-window": 2}
OPTION_PATTERN = re.compile(r"--(?P<name>[a-z-]+)=(?P<value>true|false|\d\d?)")
BOOLEAN_VALUES = {"true": "1", "false": "0"}


@dataclass(frozen=True)
class _Projection:
    """A matrix that applies to frames spliced with this context."""

    matrix: FloatArray
    left_context: int
    right_context: int

    def has_shape_for(self, model_dimension: int) -> bool:
        spliced_dimension = GMM_CEPSTRUM_COUNT * (self.left_context + 1 + self.right_context)
        linear_shape = (model_dimension, spliced_dimension)
        affine_shape = (model_dimension, spliced_dimension + 1)
        return self.matrix.shape in (linear_shape, affine_shape)


def compute_delta_matrix(order: int, window: int) -> FloatArray:
    """Return add-deltas as a projection of frames spliced with `order * window` on each side."""
    normalizer = 2 * sum(offset * offset for offset in range(window + 1))
    slope_filter = np.arange(-window, window + 1) / normalizer
    filters = [np.ones(1)]
    for _ in range(order):
        filters.append(np.convolve(filters[-1], slope_filter))
    padded_filters = [
        np.pad(taps, (order - delta_order) * window) for delta_order, taps in enumerate(filters)
    ]
    return np.kron(padded_filters, np.eye(GMM_CEPSTRUM_COUNT)).astype(np.float32)


def import_kaldi_gmm(
    source_directory: Path, lang_directory: Path, output_directory: Path, job_settings: JobSettings
) -> None:
    """Write a GMM's model files. A model of delta features gets an equivalent `final.mat`."""
    validate_phone_sets(source_directory, lang_directory)
    cmvn_options = _read_options(source_directory / "cmvn_opts", CMVN_DEFAULTS)
    with open_scratch_directory(
        output_directory, job_settings, inputs={"source": source_directory}
    ) as scratch_directory:
        scratch_directory.run_script("steps/gmm/copy_model.sh", "source", "model")
        binary_directory = scratch_directory.path / "model"
        projection = _read_projection(source_directory, binary_directory)
        if not projection.has_shape_for(GaussianMixtures(binary_directory / "final.mdl").dimension):
            raise UserError(
                f"{source_directory} was not trained on {GMM_CEPSTRUM_COUNT} MFCCs, with deltas or "
                "with the splice_opts and final.mat beside it. Pitch and other features are not "
                "supported."
            )
        remove_optional_files(output_directory)
        for name in ("final.mdl", "final.alimdl", "tree"):
            shutil.copy(binary_directory / name, output_directory)

    with (output_directory / "final.mat").open("wb") as stream:
        write_matrix(stream, "", projection.matrix)
    write_lines(
        output_directory / "splice_opts",
        [
            f"--left-context={projection.left_context}",
            f"--right-context={projection.right_context}",
        ],
    )
    write_lines(
        output_directory / "cmvn_opts",
        [f"--{name}={'true' if value else 'false'}" for name, value in cmvn_options.items()],
    )


def _read_projection(source_directory: Path, binary_directory: Path) -> _Projection:
    if (source_directory / "final.mat").exists():
        splice_options = _read_options(source_directory / "splice_opts", SPLICE_DEFAULTS)
        with (binary_directory / "matrix.ark").open("rb") as stream:
            matrix = dict(read_matrices(stream))["matrix"]
        return _Projection(matrix, splice_options["left-context"], splice_options["right-context"])
    delta_options = _read_options(source_directory / "delta_opts", DELTA_DEFAULTS)
    order = delta_options["delta-order"]
    window = max(1, delta_options["delta-window"])
    return _Projection(compute_delta_matrix(order, window), order * window, order * window)


def _read_options(path: Path, defaults: Mapping[str, int]) -> dict[str, int]:
    """Read a file of Kaldi options, accepting only those in `defaults`, with plain values."""
    options = dict(defaults)
    if not path.exists():
        return options
    for _, line in read_lines(path):
        for option in line.split():
            match = OPTION_PATTERN.fullmatch(option.replace("_", "-"))
            if match is None or match["name"] not in defaults:
                raise UserError(
                    f"{path}: the option {option} is not supported. Drop --seed-model to train a "
                    "seed model instead."
                )
            options[match["name"]] = int(BOOLEAN_VALUES.get(match["value"], match["value"]))
    return options
