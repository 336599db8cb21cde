"""Exporting a model with its lang directory and graph, as a directory that can be moved."""

import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import override

from msgspec.structs import replace

from pyhardmine.config.settings import JobSettings
from pyhardmine.decoding.acoustic_model import AcousticModel
from pyhardmine.decoding.graphs import build_graph, get_graph_directory
from pyhardmine.decoding.metadata import DecodingWeights, read_metadata, write_metadata
from pyhardmine.decoding.model_files import PHONES_FILE, copy_optional_files
from pyhardmine.execution.cache import compute_format_1_key
from pyhardmine.execution.step import Step

EXPORTED_LANG_NAME = "lang"
EXCLUDED_PATTERNS = ("log", "clg*", "graph_*", ".lock", ".scratch")


@dataclass(frozen=True, kw_only=True)
class ExportAcousticModel(Step):
    """Copies everything that decoding needs, and records `weights` in model.json."""

    model: AcousticModel
    lang_directory: Path
    weights: DecodingWeights
    job_settings: JobSettings

    @override
    def run(self) -> None:
        model_directory = self.model.model_directory
        output_directory = self.output_directory
        exported_lang = output_directory / EXPORTED_LANG_NAME
        graph_directory = build_graph(
            self.model, self.lang_directory, output_directory, self.job_settings
        )
        for stale_directory in [exported_lang, *output_directory.glob("graph_*")]:
            shutil.rmtree(stale_directory, ignore_errors=True)

        exclusions = shutil.ignore_patterns(*EXCLUDED_PATTERNS)
        shutil.copytree(self.lang_directory, exported_lang, ignore=exclusions)
        for name in (*self.model.model_files, PHONES_FILE):
            shutil.copy(model_directory / name, output_directory)
        copy_optional_files(model_directory, output_directory)
        # The graph's cache record is copied too, so the exported model does not rebuild it.
        exported_model = type(self.model)(output_directory)
        exported_graph = get_graph_directory(exported_model, exported_lang)
        shutil.copytree(graph_directory, exported_graph, ignore=exclusions)

        metadata = read_metadata(model_directory)
        write_metadata(
            output_directory, replace(metadata, lang=EXPORTED_LANG_NAME, weights=self.weights)
        )

    @override
    def get_format_1_key(self) -> str:
        return compute_format_1_key([self.model.model_directory, self.lang_directory], self.weights)
