"""Conversion of another recognizer's output into a decode directory."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pyhardmine.common.errors import UserError
from pyhardmine.common.files import validate_output_path
from pyhardmine.common.json_files import write_json
from pyhardmine.common.messages import format_count, format_names
from pyhardmine.config.settings import TextSettings
from pyhardmine.data.data_directory import load_dataset
from pyhardmine.data.hypotheses import UNTIMED_FILE, write_hypotheses
from pyhardmine.data.tables import write_table, write_transcripts
from pyhardmine.data.tags import remove_tags
from pyhardmine.data.text import NORMALIZER_FILE, Normalizer, make_normalizer
from pyhardmine.data.utterances import Utterances
from pyhardmine.formats.hypothesis_assignment import AssignedHypotheses, assign_to_utterances
from pyhardmine.formats.recognizer_output import find_output_files, is_ctm_output

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class HypothesisImportResult:
    """The size of an imported decode directory."""

    utterance_count: int
    word_count: int
    scored_word_count: int


def _log_changes(assigned: AssignedHypotheses, untimed_path: Path) -> None:
    if assigned.dropped_word_count:
        dropped = format_count(assigned.dropped_word_count, "word")
        logger.warning("Discarded %s outside every utterance.", dropped)
    if assigned.clamped_count:
        clamped = format_count(assigned.clamped_count, "end time")
        logger.warning("Clamped %s to the end of the audio.", clamped)
    if assigned.untimed_ids:
        logger.warning(
            "The output has no word times for %s, so no phrase will be cut from them: see %s.",
            format_count(len(assigned.untimed_ids), "utterance"),
            untimed_path,
        )


def _write_references(path: Path, utterances: Utterances, normalizer: Normalizer) -> None:
    """Write the normalized transcripts, or remove a stale file if there are none."""
    references = {
        utterance_id: remove_tags(normalizer(utterance.text))
        for utterance_id, utterance in utterances.items()
        if utterance.text is not None
    }
    path.unlink(missing_ok=True)
    if references:
        write_transcripts(path, references)


def import_hypotheses(
    paths: Sequence[str | Path],
    data_directory: str | Path,
    output_directory: str | Path,
    *,
    text_settings: TextSettings | None = None,
) -> HypothesisImportResult:
    """Convert another recognizer's output into a decode directory.

    Args:
        paths: CTM, JSON or JSON-lines files, or directories of them.
        data_directory: The data that was recognized.
        output_directory: The decode directory to write.
        text_settings: The normalization. By default, the one recorded in `data_directory`.
    """
    data_directory = Path(data_directory)
    output_directory = Path(output_directory)
    output_files = find_output_files(map(Path, paths))
    if not output_files:
        raise UserError(f"{format_names(list(map(str, paths)))} has no .json, .jsonl or .ctm file.")
    decode_directories = [file.parent for file in output_files if file.name == "ctm"]
    validate_output_path(output_directory, [data_directory, *decode_directories])
    dataset = load_dataset(data_directory, require_durations=True)
    normalizer = make_normalizer(text_settings) if text_settings else dataset.normalizer

    assigned = assign_to_utterances(output_files, dataset.utterances, normalizer)
    hypotheses = assigned.hypotheses
    missing_ids = dataset.utterances.keys() - hypotheses.keys()
    if is_ctm_output(output_files):
        hypotheses |= {utterance_id: [] for utterance_id in missing_ids}

    skipped_path = output_directory / "skipped"
    _write_references(output_directory / "ref", dataset.utterances, normalizer)
    write_json(output_directory / NORMALIZER_FILE, normalizer)
    write_hypotheses(output_directory, hypotheses)
    if assigned.untimed_ids:
        write_table(output_directory / UNTIMED_FILE, dict.fromkeys(assigned.untimed_ids, ""))
    write_table(skipped_path, dict.fromkeys(missing_ids, "not in the recogniser's output"))

    words = [word for hypothesis in hypotheses.values() for word in hypothesis]
    numerals = {word.text for word in words if any(map(str.isdigit, word.text))}
    if numerals:
        logger.warning(
            "These numerals were not spelled out, so they will not match spelled-out words: %s.",
            format_names(numerals),
        )
    if missing_ids:
        missing = format_count(len(missing_ids), "utterance")
        logger.warning("The output lacks %s: see %s.", missing, skipped_path)
    _log_changes(assigned, output_directory / UNTIMED_FILE)
    return HypothesisImportResult(
        utterance_count=len(hypotheses),
        word_count=len(words),
        scored_word_count=sum(word.score is not None for word in words),
    )
