"""The teacher whose hypotheses are another recognizer's output files."""

from dataclasses import dataclass
from pathlib import Path

from pyhardmine.common.errors import UserError
from pyhardmine.common.messages import format_names
from pyhardmine.data.data_directory import DataDirectory
from pyhardmine.data.hypotheses import Word
from pyhardmine.formats.hypothesis_assignment import assign_to_utterances
from pyhardmine.formats.recognizer_output import (
    find_output_files,
    is_ctm_output,
)


@dataclass(frozen=True)
class ImportedTeacher:
    """A `Teacher` that reads hypotheses from CTM, JSON or JSON Lines files.

    Attributes:
        path: A file or a directory of files, as in `inputs.teacher`.
    """

    name = "imported"
    path: Path

    @property
    def files(self) -> list[Path]:
        """The output files."""
        return find_output_files([self.path])

    def get_cache_key(self) -> list[Path]:
        """Return the output files."""
        return self.files

    def transcribe(self, dataset: DataDirectory) -> dict[str, list[Word]]:
        """Return the normalized words of each utterance of a prepared data directory.

        Raises:
            UserError: The files lack an utterance. In a CTM, that means an empty hypothesis,
                unless it lacks every utterance.
        """
        files = self.files
        utterances = dataset.utterances
        hypotheses = assign_to_utterances(
            files, utterances, dataset.normalizer, ignore_unknown=True
        ).hypotheses
        missing_ids = utterances.keys() - hypotheses.keys()
        if missing_ids and not (hypotheses and is_ctm_output(files)):
            raise UserError(
                f"The teacher {self.path} has no output for {format_names(missing_ids)} of "
                f"{dataset.path}. Decode all of the pool and dev, which may be held out from the "
                "labeled data."
            )
        return {utterance_id: hypotheses.get(utterance_id, []) for utterance_id in utterances}
