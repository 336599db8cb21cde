"""Building decoding graphs (HCLG), and the CLG part that models share."""

import os
import struct
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, override

from pyhardmine.config.settings import JobSettings
from pyhardmine.decoding.acoustic_model import AcousticModel
from pyhardmine.decoding.model_files import validate_phone_sets
from pyhardmine.execution.cache import compute_digest, compute_format_1_key
from pyhardmine.execution.scratch import open_scratch_directory
from pyhardmine.execution.step import NOT_IN_KEY, KeyedBy, Step, is_up_to_date, run_step

DIRECTORY_DIGEST_LENGTH = 8
# A binary tree file starts with "\0BContextDependency ", and then two integers with a size byte.
TREE_HEADER = struct.Struct("<20xxixi")


def list_graph_inputs(lang_directory: Path) -> list[Path]:
    """List the files of a lang directory that determine a decoding graph."""
    return [lang_directory / name for name in ("L_disambig.fst", "G.fst", "words.txt")]


def _list_hmm_files(model_directory: Path) -> list[Path]:
    return [model_directory / "final.mdl", model_directory / "tree"]


@dataclass(frozen=True, kw_only=True)
class BuildClg(Step):
    """Composes a lang directory's lexicon and grammar with a phone context.

    Attributes:
        context_width: The number of phones that the tree conditions on.
        central_position: The index of the modeled phone among them.
    """

    lang_directory: Annotated[Path, KeyedBy(list_graph_inputs)]
    context_width: int
    central_position: int
    job_settings: JobSettings

    @override
    def run(self) -> None:
        with open_scratch_directory(
            self.output_directory, self.job_settings, inputs={"lang": self.lang_directory}
        ) as scratch_directory:
            scratch_directory.run_script(
                "steps/hmm/make_clg.sh",
                "lang",
                "clg",
                context_width=self.context_width,
                central_position=self.central_position,
            )
            for name in ("CLG.fst", "ilabels"):
                scratch_directory.move_output(f"clg/{name}", self.output_directory / name)

    @override
    def get_format_1_key(self) -> str:
        return compute_format_1_key(list_graph_inputs(self.lang_directory))


@dataclass(frozen=True, kw_only=True)
class BuildGraph(Step):
    """Writes HCLG.fst.

    Attributes:
        fallback_directory: Holds the CLG if the lang directory is read-only.
    """

    model_directory: Annotated[Path, KeyedBy(_list_hmm_files)]
    lang_directory: Annotated[Path, KeyedBy(list_graph_inputs)]
    fallback_directory: Annotated[Path, NOT_IN_KEY]
    job_settings: JobSettings

    @property
    @override
    def title(self) -> str:
        return "Decoding graph"

    @override
    def run(self) -> None:
        inputs = {"clg": self._build_clg(), "model": self.model_directory}
        with open_scratch_directory(
            self.output_directory, self.job_settings, inputs=inputs
        ) as scratch_directory:
            scratch_directory.run_script("steps/hmm/make_graph.sh", "clg", "model", "graph")
            scratch_directory.move_output("graph/HCLG.fst", self.output_directory / "HCLG.fst")

    @override
    def get_format_1_key(self) -> str:
        return compute_format_1_key(
            [*_list_hmm_files(self.model_directory), *list_graph_inputs(self.lang_directory)]
        )

    def _build_clg(self) -> Path:
        with (self.model_directory / "tree").open("rb") as stream:
            context_width, central_position = TREE_HEADER.unpack(stream.read(TREE_HEADER.size))
        parent_directory = self.lang_directory
        if not os.access(parent_directory, os.W_OK):
            parent_directory = self.fallback_directory
        step = BuildClg(
            output_directory=parent_directory / f"clg_{context_width}_{central_position}",
            lang_directory=self.lang_directory,
            context_width=context_width,
            central_position=central_position,
            job_settings=self.job_settings,
        )
        run_step(step)
        return step.output_directory


def get_graph_directory(model: AcousticModel, lang_directory: Path) -> Path:
    """Return the default location of a graph: in the lang directory if models can share it."""
    if model.keeps_tree:
        tree_digest = compute_digest(model.model_directory / "tree")
        return lang_directory / f"graph_{tree_digest[:DIRECTORY_DIGEST_LENGTH]}"
    grammar_digest = compute_digest(lang_directory / "G.fst")
    return model.model_directory / f"graph_{grammar_digest[:DIRECTORY_DIGEST_LENGTH]}"


def build_graph(
    model: AcousticModel, lang_directory: Path, fallback_directory: Path, job_settings: JobSettings
) -> Path:
    """Build a decoding graph unless it is up to date, and return its directory.

    Args:
        model: Has the tree and the transition model.
        lang_directory: Has the lexicon and the grammar.
        fallback_directory: Holds the graph if its default location is read-only.
        job_settings: The launcher, and its limits.
    """
    validate_phone_sets(model.model_directory, lang_directory)
    step = BuildGraph(
        output_directory=get_graph_directory(model, lang_directory),
        model_directory=model.model_directory,
        lang_directory=lang_directory,
        fallback_directory=fallback_directory,
        job_settings=job_settings,
    )
    if not os.access(step.output_directory.parent, os.W_OK) and not is_up_to_date(step):
        step = replace(step, output_directory=fallback_directory / "graph")
    run_step(step)
    return step.output_directory
