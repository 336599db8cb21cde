"""The function behind the command `compare`, which needs neither Kaldi nor a work directory."""

from collections.abc import Mapping
from pathlib import Path

from pyhardmine.data.tables import read_table, read_transcripts
from pyhardmine.data.text import make_normalizer, make_text_settings
from pyhardmine.language.vocabulary import read_keywords
from pyhardmine.reporting.document import ReportSection
from pyhardmine.reporting.metrics.comparison import measure_comparison
from pyhardmine.reporting.output import write_report
from pyhardmine.reporting.sections.comparison import make_comparison_sections
from pyhardmine.scoring.intervals import compare_systems
from pyhardmine.scoring.transcripts import load_hypothesis_transcripts


def write_comparison_report(
    reference_path: Path,
    hypothesis_paths: Mapping[str, Path],
    output_directory: Path,
    *,
    utt2spk_path: Path | None = None,
    keywords_path: Path | None = None,
) -> list[ReportSection]:
    """Compare each system with the one before it, write a report, and return its sections.

    Args:
        reference_path: A Kaldi text file.
        hypothesis_paths: A Kaldi text file for each system, by name. Systems named seed,
            self_trained and supervised also give WER recovery.
        output_directory: Receives the report and `comparison.json`.
        utt2spk_path: Adds WER by speaker, and lets the bootstrap resample speakers.
        keywords_path: Words or phrases to report recall for.
    """
    references = read_transcripts(reference_path)
    systems = {
        name: load_hypothesis_transcripts(path, references)
        for name, path in hypothesis_paths.items()
    }
    comparison = compare_systems(references, systems, speakers=utt2spk_path)
    results = measure_comparison(
        comparison,
        references,
        systems,
        speakers=read_table(utt2spk_path) if utt2spk_path else {},
        keywords=read_keywords(keywords_path, make_normalizer(make_text_settings()))
        if keywords_path
        else [],
    )
    sections = make_comparison_sections(
        results,
        test_name=reference_path.name,
        resampled=f"{comparison.unit_count} {comparison.resampling_unit}",
    )
    write_report(sections, results, output_directory, "comparison.json")
    return sections
