"""Commands that lay out the recipe and prepare the example corpora."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from pyhardmine.cli.options import INPUT_DIRECTORY, OUTPUT_DIRECTORY
from pyhardmine.common.lazy import import_lazily

if TYPE_CHECKING:
    from pyhardmine.recipes import demo, layout, librispeech, mboshi, speechocean762
else:
    demo = import_lazily("pyhardmine.recipes.demo")
    layout = import_lazily("pyhardmine.recipes.layout")
    librispeech = import_lazily("pyhardmine.recipes.librispeech")
    mboshi = import_lazily("pyhardmine.recipes.mboshi")
    speechocean762 = import_lazily("pyhardmine.recipes.speechocean762")


@click.command("init")
@click.argument("directory", type=OUTPUT_DIRECTORY)
def create_recipe_directory(directory: Path) -> None:
    """Lay out a working recipe in DIRECTORY."""
    layout.copy_recipe(directory)
    click.echo(f"The recipe is in {directory}. Run ./run.sh there for the demo.")


@click.command("prepare-demo")
@click.option("--slice", "use_slice", is_flag=True, help="Only four minutes, for preset tiny.")
@click.argument("downloads", type=OUTPUT_DIRECTORY)
@click.argument("out_dir", type=OUTPUT_DIRECTORY)
def prepare_demo(downloads: Path, out_dir: Path, *, use_slice: bool) -> None:
    """Fetch the Asterisk prompts, and split them into four data directories."""
    demo.prepare_corpus(downloads, out_dir, use_slice=use_slice)


@click.command("prepare-librispeech")
@click.argument("corpus", type=OUTPUT_DIRECTORY)
@click.argument("out_dir", type=OUTPUT_DIRECTORY)
def prepare_librispeech(corpus: Path, out_dir: Path) -> None:
    """Prepare the benchmark's split and text, downloading into CORPUS what it lacks."""
    librispeech.prepare_corpus(corpus, out_dir)


@click.command("prepare-mboshi")
@click.argument("corpus", type=OUTPUT_DIRECTORY)
@click.argument("out_dir", type=OUTPUT_DIRECTORY)
def prepare_mboshi(corpus: Path, out_dir: Path) -> None:
    """Prepare the benchmark's split, downloading the corpus into CORPUS if it lacks it."""
    mboshi.prepare_corpus(corpus, out_dir)


@click.command("prepare-speechocean762")
@click.argument("corpus", type=INPUT_DIRECTORY)
@click.argument("out_dir", type=OUTPUT_DIRECTORY)
def prepare_speechocean762(corpus: Path, out_dir: Path) -> None:
    """Prepare the benchmark's pool, dev and test from the unpacked corpus."""
    speechocean762.prepare_corpus(corpus, out_dir)
