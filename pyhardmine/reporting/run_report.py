"""The function behind the command `report`."""

from pathlib import Path

from pyhardmine.common.files import write_lines
from pyhardmine.pipeline.configuration import load_saved_settings
from pyhardmine.pipeline.work_directory import WorkDirectory
from pyhardmine.reporting.document import ReportSection
from pyhardmine.reporting.metrics.run import measure_run
from pyhardmine.reporting.output import write_report
from pyhardmine.reporting.rendering import render_markdown
from pyhardmine.reporting.sections.run import make_run_sections


def write_run_report(root: Path, *, markdown_path: Path | None = None) -> list[ReportSection]:
    """Measure a finished run, write `exp/report`, and return the report's sections.

    Args:
        root: The run's work directory.
        markdown_path: Receives another copy of the report as Markdown.
    """
    work_directory = WorkDirectory(root).open_current_cycle()
    results = measure_run(work_directory, load_saved_settings(work_directory))
    sections = make_run_sections(results)
    write_report(sections, results, work_directory.report, "results.json")
    if markdown_path is not None:
        write_lines(markdown_path, render_markdown(sections))
    return sections
