"""The benchmark's command, and its two tables."""

import os
import shlex
import sys
from collections.abc import Iterator
from pathlib import Path

import click

from benchmarks.cases import CASES, RECOVERY_ARGUMENTS, TINY_CASES, TINY_SETUP_COMMAND, Case
from benchmarks.timing import Timer, Timing
from pyhardmine.common.errors import UserError
from pyhardmine.common.files import write_lines
from pyhardmine.common.paths import RECIPE_DIRECTORY

TOOL_DIRECTORY = '"$PYHARDMINE_ROOT"/local'
PLANNING_TOOLS = ("train_confidence", "select_confident", "mine_hard_samples")
LARGE_IMPORT_SECONDS = 200 * 60


def _time_case(timer: Timer, case: Case, scale: int, output_directory: Path) -> Timing:
    name = f"{case.name}, {scale}x"
    directory = output_directory / str(scale)
    if case.setup_command:
        timer.time_command(f"inputs of {name}", f"N={scale}; {case.setup_command}", directory)
    return timer.time_command(name, f"N={scale}; {case.command}", directory)


def _measure_scaling(timer: Timer, output_directory: Path) -> Iterator[str]:
    """Yield the table of each case's time and memory at both sizes."""
    yield "| Command | Usual input | Seconds | MB | Seconds at 10× | MB at 10× | Growth in time |"
    yield "|---|---|--:|--:|--:|--:|--:|"
    for case in CASES:
        small = _time_case(timer, case, 1, output_directory)
        large = _time_case(timer, case, 10, output_directory)
        cells = " | ".join(f"{run.seconds:.1f} | {run.megabytes:,.0f}" for run in (small, large))
        growth = large.seconds / small.seconds
        yield f"| {case.name} | {case.input_size} | {cells} | {growth:.1f}× |"


def _compare_with_peers(timer: Timer, output_directory: Path) -> Iterator[str]:
    """Yield the table of start-up times, and of times beside other tools'."""

    def measure_seconds(command: str, scale: int = 1, run_count: int = 3) -> float:
        directory = output_directory / str(scale)
        return timer.time_command(f"{command}, {scale}x", command, directory, run_count).seconds

    yield "| Measure | Seconds | Beside it |"
    yield "|---|--:|---|"
    tool_names = sorted(path.name for path in RECIPE_DIRECTORY.glob("local/*.py"))
    seconds = max(measure_seconds(f"{TOOL_DIRECTORY}/{name} --help") for name in tool_names)
    yield f"| The slowest `--help` | {seconds:.2f} | |"

    timer.time_command("inputs of the tiny runs", TINY_SETUP_COMMAND, output_directory / "1")
    for case in TINY_CASES:
        yield f"| A tiny run of `{case.name}` | {measure_seconds(case.command):.2f} | |"

    text_paths = "synthetic/text synthetic/seed/text"
    seconds = measure_seconds(f"{TOOL_DIRECTORY}/score.py {text_paths}", 10)
    jiwer_seconds = measure_seconds(f"python -m benchmarks.with_jiwer {text_paths}", 10)
    kaldi_seconds = measure_seconds("compute-wer --text ark:synthetic/{,seed/}text", 10)
    peers = f"jiwer {jiwer_seconds:.2f} s; `compute-wer` {kaldi_seconds:.2f} s"
    yield f"| `score.py`, 200,000 utterances | {seconds:.2f} | {peers} |"

    seconds = measure_seconds(f"{TOOL_DIRECTORY}/score.py --cer {text_paths}")
    jiwer_seconds = measure_seconds(f"python -m benchmarks.with_jiwer --cer {text_paths}")
    yield f"| `score.py --cer`, 20,000 utterances | {seconds:.2f} | jiwer {jiwer_seconds:.2f} s |"

    seconds = measure_seconds(f"{TOOL_DIRECTORY}/wer_recovery.py {RECOVERY_ARGUMENTS}")
    kaldi_seconds = measure_seconds("compute-wer-bootci ark:synthetic/{,seed/,self_trained/}text")
    peers = f"`compute-wer-bootci`, on two systems, {kaldi_seconds:.2f} s"
    yield f"| `wer_recovery.py`, 20,000 utterances | {seconds:.2f} | {peers} |"

    timings = [timer.timings[f"{name}.py, 10x"] for name in PLANNING_TOOLS]
    seconds = sum(timing.seconds for timing in timings)
    peak = f"{max(timing.megabytes for timing in timings):,.0f} MB"
    yield f"| Calibrate, select and plan, a million utterances | {seconds:.0f} | {peak} |"

    core = min(os.sched_getaffinity(0))
    command = f"taskset -c {core} {TOOL_DIRECTORY}/import_audio.py recordings imported"
    seconds = measure_seconds(command, 10, run_count=1)
    speed = f"{LARGE_IMPORT_SECONDS / seconds:.0f}× real time"
    yield f"| `import_audio.py`, 200 min on one core | {seconds:.1f} | {speed} |"


@click.command()
@click.option("--corpus", type=Path, required=True, help="As for egs/librispeech/run.sh.")
@click.argument("out_dir", type=Path)
def main(corpus: Path, out_dir: Path) -> None:
    """Time every stage and tool, at two sizes and beside its peers, into OUT_DIR/tables.md.

    What OUT_DIR/timings.json holds is not timed again.
    """
    timer = Timer(out_dir)
    command = f"pyhardmine prepare-librispeech {shlex.quote(str(corpus.absolute()))} corpus"
    try:
        timer.time_command("the corpus", command, out_dir)
        lines = [*_measure_scaling(timer, out_dir), "", *_compare_with_peers(timer, out_dir)]
    except UserError as error:
        sys.exit(f"Error: {error}")
    write_lines(out_dir / "tables.md", lines)
    click.echo("\n".join(lines))


if __name__ == "__main__":
    main()
