"""The CPU time and memory of stage 1 and of scoring, on large texts."""

import math
import shlex
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

import click
import numpy as np

from benchmarks.timing import Timer, Timing
from pyhardmine.common.files import read_lines
from pyhardmine.common.paths import RECIPE_DIRECTORY
from pyhardmine.data.tables import read_transcripts
from pyhardmine.data.tags import UNKNOWN_WORD
from pyhardmine.language.lang import read_symbols
from pyhardmine.language.lm import ARPA_FILE, RESCORING_FILE
from pyhardmine.language.ngrams import NgramModel

MEAN_PASSAGE_TOKENS = 3
TOKENS_PER_BLOCK = 100_000
SCORING_RUN_COUNT = 5


@click.group()
def main() -> None:
    """Measure the tools that read large texts."""


@main.command("generate")
@click.argument("text_path", type=Path)
@click.argument("word_count", type=int)
@click.argument("output_path", type=Path)
def generate_text(text_path: Path, word_count: int, output_path: Path) -> None:
    """Join short random passages of a text, so that most 4-grams are new, as in real text."""
    tokens = np.array(
        [token for _, line in read_lines(text_path) for token in (*line.split(), "\n")], object
    )
    generator = np.random.default_rng(0)
    with output_path.open("w", encoding="utf-8") as stream:
        while word_count > 0:
            starts_passage = generator.random(TOKENS_PER_BLOCK) < 1 / MEAN_PASSAGE_TOKENS
            jumps = np.where(
                starts_passage, generator.integers(len(tokens), size=TOKENS_PER_BLOCK), 1
            )
            block = tokens[jumps.cumsum() % len(tokens)]
            stream.write(" ".join(block))
            stream.write(" ")
            word_count -= int(np.count_nonzero(block != "\n"))


def _score_with_kaldi(model_path: Path, sentences: Sequence[Sequence[int]]) -> float:
    """Return the negated natural log probability of some sentences under a ConstArpaLm."""
    lattices = ""
    for index, word_ids in enumerate(sentences):
        arcs = "".join(f"{state} {state + 1} {word} 0,0,1\n" for state, word in enumerate(word_ids))
        lattices += f"u{index} \n{arcs}{len(word_ids)} 0,0,\n\n"
    command = ["lattice-lmrescore-const-arpa", "ark,t:-", str(model_path), "ark,t:-"]
    result = subprocess.run(command, input=lattices, capture_output=True, text=True, check=True)
    return sum(float(field.split(",")[0]) for field in result.stdout.split() if "," in field)


def compute_perplexities(lang_directory: Path, text_path: Path) -> tuple[float, float]:
    """Return a text file's first-pass and rescoring perplexities, counting <unk> and </s>."""
    word_ids = read_symbols(lang_directory / "words.txt")
    sentences = [
        [word if word in word_ids else UNKNOWN_WORD for word in words]
        for words in read_transcripts(text_path).values()
    ]
    tokens = [token for words in sentences for token in ("<s>", *words, "</s>")]
    scores = NgramModel(lang_directory / ARPA_FILE).score_words(tokens)[:, 0]
    scores = scores[np.array(tokens) != "<s>"]
    cost = _score_with_kaldi(
        lang_directory / RESCORING_FILE, [[word_ids[word] for word in words] for words in sentences]
    )
    return 10 ** -scores.mean(), math.exp(cost / len(scores))


def _format_timing(timing: Timing) -> str:
    return f"{timing.cpu_seconds:.2f} CPU s, {timing.megabytes:,.0f} MB"


@main.command("stage-1")
@click.option("--recipe", type=Path, default=RECIPE_DIRECTORY, help="A tree of any version.")
@click.option("--lm-text", type=Path, help="[default: the corpus's strong.txt]")
@click.argument("work_directory", type=Path)
@click.argument("output_directory", type=Path)
def measure_stage_1(
    work_directory: Path, output_directory: Path, recipe: Path, lm_text: Path | None
) -> None:
    """Build both lang directories of a LibriSpeech work directory again, in OUTPUT_DIRECTORY."""
    data_directory = work_directory.absolute() / "data"
    corpus_directory = data_directory / "local/librispeech"
    lm_text = (lm_text or corpus_directory / "strong.txt").absolute()
    recipe = recipe.absolute()
    timer = Timer(output_directory)
    timings = {}
    for size in ("small", "large"):
        command = [
            *("env", f"PYTHONPATH={recipe}", sys.executable, recipe / "local/make_lang.py"),
            *("--size", size, "--set", "dictionary.g2p=false", "--lm-text", lm_text),
            *("--rank-text", corpus_directory / "general.txt", data_directory / "labeled"),
            *(f"dict_{size}", f"lang_{size}"),
        ]
        timings[size] = timer.time_command(size, shlex.join(map(str, command)), output_directory)
    for size, timing in timings.items():
        first_pass, rescoring = compute_perplexities(
            output_directory / f"lang_{size}", data_directory / "dev/text"
        )
        print(f"{size}: {_format_timing(timing)}, perplexity {first_pass:.2f} and {rescoring:.2f}")


@main.command("score")
@click.argument("text_path", type=Path)
@click.argument("utterance_count", type=int)
@click.argument("output_directory", type=Path)
def measure_scoring(text_path: Path, utterance_count: int, output_directory: Path) -> None:
    """Score synthetic hypotheses for passages of a text, with score.py and with compute-wer."""
    generator_command = [sys.executable, "-m", "benchmarks.inputs", "hypotheses"]
    arguments = map(str, (text_path, utterance_count, output_directory))
    subprocess.run([*generator_command, *arguments], check=True)
    commands = {
        "score.py": '"$PYHARDMINE_ROOT"/local/score.py text seed/text',
        "compute-wer": "compute-wer --text ark:text ark:seed/text",
    }
    timer = Timer(output_directory)
    for name, command in commands.items():
        timing = timer.time_command(name, command, output_directory, SCORING_RUN_COUNT)
        print(f"{name}: {_format_timing(timing)}")


if __name__ == "__main__":
    main()
