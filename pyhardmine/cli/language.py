"""Commands that build and extend dictionaries and lang directories."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING

import click

from pyhardmine.cli.options import (
    INPUT_DIRECTORY,
    INPUT_FILE,
    JOB_SHORTCUTS,
    OUTPUT_DIRECTORY,
    add_settings_options,
)
from pyhardmine.common.lazy import import_lazily
from pyhardmine.common.messages import format_count

if TYPE_CHECKING:
    from pyhardmine.config.settings import Settings
    from pyhardmine.data import data_directory
    from pyhardmine.language import build, expansion, lang
    from pyhardmine.recognizers import registry, word_addition
else:
    data_directory = import_lazily("pyhardmine.data.data_directory")
    build = import_lazily("pyhardmine.language.build")
    expansion = import_lazily("pyhardmine.language.expansion")
    lang = import_lazily("pyhardmine.language.lang")
    registry = import_lazily("pyhardmine.recognizers.registry")
    word_addition = import_lazily("pyhardmine.recognizers.word_addition")


@click.command("make-lang")
@click.option("--size", type=click.Choice(["small", "large"]), default="large", show_default=True)
@add_settings_options(
    lexicon="inputs.lexicon",
    lm_text="inputs.lm_text",
    rank_text="inputs.rank_text",
    arpa="inputs.arpa",
    keywords="inputs.keywords",
)
@click.option(
    "--transcripts",
    "transcript_paths",
    multiple=True,
    type=INPUT_FILE,
    help="A Kaldi text file, whose words and sentences are added too.",
)
@click.argument("labeled", type=INPUT_DIRECTORY)
@click.argument("dict_dir", type=OUTPUT_DIRECTORY)
@click.argument("lang_dir", type=OUTPUT_DIRECTORY, metavar="LANG")
def make_lang(
    labeled: Path,
    dict_dir: Path,
    lang_dir: Path,
    size: str,
    transcript_paths: tuple[Path, ...],
    settings: Settings,
) -> None:
    """Build a dictionary, its language model and their lang directory."""
    word_count = settings.dictionary.small if size == "small" else settings.dictionary.large
    build.build_lang(
        data_directory.DataDirectory(labeled),
        dict_dir,
        lang_dir,
        size=word_count,
        settings=settings,
        extra_transcript_paths=transcript_paths,
    )


@click.command("prepare-lang")
@click.option("--oov", default="<unk>", show_default=True, help="The word for unknown words.")
@add_settings_options()
@click.argument("dict_dir", type=INPUT_DIRECTORY)
@click.argument("lang_dir", type=OUTPUT_DIRECTORY, metavar="LANG")
def prepare_lang(dict_dir: Path, lang_dir: Path, oov: str, settings: Settings) -> None:
    """Turn any Kaldi dict directory into a lang directory, without G.fst."""
    lang.prepare_lang(dict_dir, oov, lang_dir, settings.jobs)


@click.command("expand-dict")
@click.option("--lexicon", type=INPUT_FILE, required=True, help="CMUdict, Kaldi or MFA layout.")
@click.option("--size", type=click.IntRange(0), help="Grow to this many words, commonest first.")
@click.option("--words", type=INPUT_FILE, help="Add these words, whatever the size.")
@click.option("--rank-text", type=INPUT_FILE, help="Take word frequencies from this text.")
@click.option("--language", default="en", show_default=True, help="For general word frequencies.")
@click.option("--oov-text", type=INPUT_FILE, help="Print this Kaldi text's OOV rate.")
@click.option("--g2p/--no-g2p", default=True, help="Predict the --words that the lexicon lacks.")
@click.argument("in_dict_dir", type=INPUT_DIRECTORY)
@click.argument("out_dict_dir", type=OUTPUT_DIRECTORY)
def expand_dictionary(
    in_dict_dir: Path,
    out_dict_dir: Path,
    lexicon: Path,
    size: int | None,
    words: Path | None,
    rank_text: Path | None,
    language: str,
    oov_text: Path | None,
    *,
    g2p: bool,
) -> None:
    """Add words to a dictionary, keeping its phones. By default, add the whole lexicon."""
    result = expansion.expand_dictionary(
        in_dict_dir,
        out_dict_dir,
        lexicon_path=lexicon,
        size=size,
        words_path=words,
        rank_text_path=rank_text,
        language=language,
        oov_text_path=oov_text,
        use_g2p=g2p,
    )
    sentences = [f"{result.original_word_count:,} words grew to {result.word_count:,}."]
    if result.predicted_count:
        sentences.append(
            f"{result.predicted_count:,} pronunciations are G2P predictions: "
            f"check {result.predictions_path}."
        )
    if result.skipped_count:
        sentences.append(f"{result.skipped_count:,} were left out: see {result.skipped_path}.")
    if result.oov_rates is not None:
        rate_before, rate_after = result.oov_rates
        sentences.append(
            f"The OOV rate of {oov_text} went from {rate_before:.2f}% to {rate_after:.2f}%."
        )
    click.echo(" ".join(sentences))


@click.command("add-words")
@click.option("--lexicon", type=INPUT_FILE, help="Look words up here. By default, in CMUdict.")
@click.option(
    "--boost",
    type=click.FloatRange(0, min_open=True),
    default=1.0,
    show_default=True,
    help="Multiplies the words' probability: more recall, and more false alarms.",
)
@add_settings_options(**JOB_SHORTCUTS)
@click.argument("model_dir", type=INPUT_DIRECTORY, metavar="MODEL")
@click.argument("words", type=INPUT_FILE)
@click.argument("out_dir", type=OUTPUT_DIRECTORY, metavar="OUT_MODEL")
def add_words(
    model_dir: Path,
    words: Path,
    out_dir: Path,
    lexicon: Path | None,
    boost: float,
    settings: Settings,
) -> None:
    """Add words to a trained model, without retraining.

    WORDS has a word, name or phrase on each line. A word may be followed by its phones.
    """
    recognizer = registry.open_recognizer(model_dir, settings)
    result = word_addition.add_words(recognizer, words, out_dir, lexicon_path=lexicon, boost=boost)
    additions = format_count(result.new_word_count, "new word")
    if result.phrase_count:
        additions += f" and {format_count(result.phrase_count, 'phrase')}"
    known_count = len(result.words) - result.new_word_count
    click.echo(f"{out_dir} has {additions}. Already in the dictionary: {known_count:,}.")
    source_counts = Counter(word.source for word in result.words.values())
    sources = ", ".join(f"{source} {count:,}" for source, count in source_counts.most_common())
    click.echo(f"Pronunciations by source: {sources}. Check them in {result.listing_path}.")
