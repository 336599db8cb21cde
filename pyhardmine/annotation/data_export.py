"""Export of pseudo-labeled and transcribed audio for other toolkits."""

from collections.abc import Sequence
from pathlib import Path

from pyhardmine.annotation.ledger import Ledger
from pyhardmine.annotation.overlay import AnnotationOverlay
from pyhardmine.config.settings import TextSettings
from pyhardmine.data.data_directory import load_dataset
from pyhardmine.data.supervision import Origin, Span, make_utterance_spans, read_supervision
from pyhardmine.data.text import NORMALIZER_FILE, Normalizer, make_normalizer, read_normalizer
from pyhardmine.data.utterances import Utterances
from pyhardmine.formats.training_data import DataExportResult, write_training_data


def resolve_normalizer(text_settings: TextSettings, *directories: Path) -> Normalizer:
    """Return the normalizer for annotators' transcripts.

    Args:
        text_settings: Its `language` overrides the recorded one. The others apply only if
            no normalizer is recorded.
        *directories: The first of these that records a normalizer supplies it.
    """
    for directory in directories:
        if (directory / NORMALIZER_FILE).exists():
            return read_normalizer(directory).with_language(text_settings.language)
    return make_normalizer(text_settings)


def _make_human_spans(utterances: Utterances, normalizer: Normalizer) -> list[Span]:
    transcripts = {
        utterance_id: normalizer(utterance.text)
        for utterance_id, utterance in utterances.items()
        if utterance.text
    }
    return make_utterance_spans(utterances, transcripts, Origin.HUMAN)


def export_data(
    pool_directory: str | Path,
    output_directory: str | Path,
    labels_directory: str | Path,
    text_settings: TextSettings,
    *,
    supervision_path: str | Path | None = None,
    labeled_directory: str | Path | None = None,
    sample_rate: int | None = None,
    allow_unmatched: bool = False,
) -> DataExportResult:
    """Write the pool's supervised audio for Kaldi, NeMo, Lhotse and Hugging Face.

    Args:
        pool_directory: The pool's data directory.
        output_directory: Must be absent, empty or an earlier export, which is replaced.
        labels_directory: The root of the ledger whose transcripts to export. It may be absent.
        text_settings: See `resolve_normalizer`.
        supervision_path: A selection's `supervision.jsonl`, for the audio without human labels.
        labeled_directory: A transcribed data directory to export as well.
        sample_rate: The rate to resample to, in Hz. By default, each recording's own.
        allow_unmatched: See `Ledger.match_pool`.
    """
    pool = load_dataset(pool_directory, require_durations=True)
    normalizer_directories = [pool.path]
    automatic_spans = []
    if supervision_path is not None:
        normalizer_directories.append(Path(supervision_path).parent)
        automatic_spans = read_supervision(Path(supervision_path))
    normalizer = resolve_normalizer(text_settings, *normalizer_directories)
    state = Ledger(labels_directory).match_pool(pool, allow_unmatched=allow_unmatched)
    overlay = AnnotationOverlay(state.list_labels(), pool, normalizer)

    transcribed_sets: list[Utterances] = [overlay.detached_utterances]
    if labeled_directory is not None:
        transcribed_sets.append(load_dataset(labeled_directory, require_durations=True))
    supervised_sets: list[tuple[Utterances, Sequence[Span]]] = [
        (pool, overlay.merge_supervision(automatic_spans))
    ]
    for utterances in transcribed_sets:
        supervised_sets.append((utterances, _make_human_spans(utterances, normalizer)))
    return write_training_data(supervised_sets, Path(output_directory), sample_rate)
