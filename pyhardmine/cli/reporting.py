"""Commands that write a report on a run, or on any recognizers' hypotheses."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from pyhardmine.cli.options import INPUT_DIRECTORY, INPUT_FILE, OUTPUT_DIRECTORY, OUTPUT_FILE
from pyhardmine.common.lazy import import_lazily

if TYPE_CHECKING:
    from pyhardmine.reporting import comparison_report, rendering, run_report
else:
    comparison_report = import_lazily("pyhardmine.reporting.comparison_report")
    rendering = import_lazily("pyhardmine.reporting.rendering")
    run_report = import_lazily("pyhardmine.reporting.run_report")


@click.command("report")
@click.option("--markdown", type=OUTPUT_FILE, help="Also write the report here, as for RESULTS.md.")
@click.argument("work_dir", type=INPUT_DIRECTORY, default=".")
def report_run(work_dir: Path, markdown: Path | None) -> None:
    """Print a work directory's results, and write them to exp/report."""
    sections = run_report.write_run_report(work_dir, markdown_path=markdown)
    click.echo(rendering.render_text(sections))


@click.command("compare")
@click.option("--ref", type=INPUT_FILE, required=True)
@click.option(
    "--system", "systems", type=(str, INPUT_FILE), multiple=True, required=True, metavar="NAME HYP"
)
@click.option("--utt2spk", type=INPUT_FILE, help="For WER by speaker, and to resample speakers.")
@click.option("--keywords", type=INPUT_FILE, help="Words or phrases to report accuracy for.")
@click.argument("out_dir", type=OUTPUT_DIRECTORY)
def compare_systems(
    ref: Path,
    systems: tuple[tuple[str, Path], ...],
    utt2spk: Path | None,
    keywords: Path | None,
    out_dir: Path,
) -> None:
    """Report on any recognizers' output, each against the one before.

    Systems named seed, self_trained and supervised also give WER recovery.
    """
    hypothesis_paths: dict[str, Path] = {}
    for name, path in systems:
        if name in hypothesis_paths:
            raise click.UsageError(f"Two systems have the same name, '{name}'. Rename one.")
        hypothesis_paths[name] = path
    sections = comparison_report.write_comparison_report(
        ref, hypothesis_paths, out_dir, utt2spk_path=utt2spk, keywords_path=keywords
    )
    click.echo(rendering.render_text(sections))
