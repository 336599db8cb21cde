"""Writing a report's directory: its JSON, Markdown, figures and page."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import override

from pyhardmine.common.files import write_lines
from pyhardmine.common.json_files import write_json
from pyhardmine.execution.cache import compute_format_1_key
from pyhardmine.execution.step import Step, run_step
from pyhardmine.reporting.document import ReportSection
from pyhardmine.reporting.figures import write_figures
from pyhardmine.reporting.rendering import render_html, render_markdown

logger = logging.getLogger(__name__)

MARKDOWN_FILE = "report.md"
HTML_FILE = "report.html"


@dataclass(frozen=True, kw_only=True)
class WriteReport(Step):
    """Write a report. It is cached because drawing takes longer than measuring."""

    sections: Sequence[ReportSection]
    metrics: object
    json_name: str

    @override
    def run(self) -> None:
        directory = self.output_directory
        figures = [figure for section in self.sections for figure in section.figures]
        write_figures(figures, directory)
        write_json(directory / self.json_name, self.metrics)
        write_lines(directory / MARKDOWN_FILE, render_markdown(self.sections))
        write_lines(directory / HTML_FILE, [render_html(self.sections, directory, self.json_name)])

    @override
    def get_format_1_key(self) -> str:
        return compute_format_1_key([], [self.metrics, render_markdown(self.sections)])


def write_report(
    sections: Sequence[ReportSection], metrics: object, output_directory: Path, json_name: str
) -> None:
    """Write `report.html`, `report.md`, the figures and a JSON file, unless they are up to date.

    Args:
        sections: The content of the page and of the Markdown file.
        metrics: The content of the JSON file.
        output_directory: Receives all of the files.
        json_name: The name of the JSON file.
    """
    step = WriteReport(
        output_directory=output_directory, sections=sections, metrics=metrics, json_name=json_name
    )
    run_step(step)
    logger.info("The report is %s", output_directory.absolute() / HTML_FILE)
