"""The recall of words that local/add_words.py restores, against their recall when built in."""

import random
import resource
import time
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

import click

from pyhardmine.cli.options import add_settings_options
from pyhardmine.common.files import write_lines
from pyhardmine.config.settings import Settings
from pyhardmine.data.data_directory import DataDirectory, write_data_directory
from pyhardmine.data.tags import UNKNOWN_WORD
from pyhardmine.language.dictionary import Dictionary, read_dictionary
from pyhardmine.language.lang import write_lang
from pyhardmine.language.lm import estimate_language_model
from pyhardmine.language.vocabulary import read_sentences
from pyhardmine.recognizers.api import load_recognizer
from pyhardmine.recognizers.protocols import Recognizer
from pyhardmine.recognizers.word_addition import add_words
from pyhardmine.scoring.wer import align_words, compute_wer

WORD_COUNT = 50
MIN_WORD_LETTERS = 6
MIN_OCCURRENCES = 2
MAX_UTTERANCE_WORDS = 25  # limits the decoding time


def _select_words(transcripts: Collection[list[str]], candidates: set[str]) -> set[str]:
    counts = Counter(word for words in transcripts for word in words if word in candidates)
    words = sorted(
        word
        for word, count in counts.items()
        if count >= MIN_OCCURRENCES and len(word) >= MIN_WORD_LETTERS
    )
    return set(random.Random(0).sample(words, WORD_COUNT))


def _build_reduced_lang(
    dictionary: Dictionary,
    sentences: Sequence[list[str]],
    removed_words: set[str],
    lang_directory: Path,
    settings: Settings,
) -> None:
    """Build a lang directory in which `removed_words` are out of vocabulary."""
    lexicon = {
        word: variants for word, variants in dictionary.lexicon.items() if word not in removed_words
    }
    write_lang(replace(dictionary, lexicon=lexicon), UNKNOWN_WORD, lang_directory, settings.jobs)
    estimate_language_model(sentences, list(lexicon), lang_directory, settings.lm, settings.jobs)


def _measure_recognizer(
    recognizer: Recognizer, dataset: DataDirectory, words: set[str], output_directory: Path
) -> str:
    """Decode, and return table cells with the recall, the false alarm count and the WER."""
    hypotheses = recognizer.transcribe(dataset, output_directory).transcripts
    pairs = [
        pair
        for utterance_id, reference in dataset.transcripts.items()
        for pair in align_words(reference, hypotheses[utterance_id])
    ]
    token_count = sum(reference in words for reference, _ in pairs)
    matches = [reference == hypothesis for reference, hypothesis in pairs if hypothesis in words]
    errors = compute_wer(dataset, hypotheses)
    return (
        f"{sum(matches)} of {token_count} | {matches.count(False)} | "
        f"{errors.wer:.1f} of {errors.reference_words:,} words"
    )


def _get_cpu_seconds() -> float:
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(usage.ru_utime + usage.ru_stime for usage in usages)


@click.command()
@click.option("--model", type=Path, required=True, help="A model whose lang has DICT and TEXT.")
@click.option("--dict", "dict_directory", type=Path, required=True)
@click.option("--labeled", type=Path, required=True, help="The model's prepared labeled set.")
@click.option("--lm-text", type=Path, required=True, metavar="TEXT")
@click.option("--boost", "boosts", type=float, multiple=True, default=[1.0])
@add_settings_options()
@click.argument("data_dir", type=Path)
@click.argument("out_dir", type=Path)
def main(
    model: Path,
    dict_directory: Path,
    labeled: Path,
    lm_text: Path,
    boosts: Sequence[float],
    data_dir: Path,
    out_dir: Path,
    settings: Settings,
) -> None:
    """Remove 50 words of the prepared DATA_DIR from a model, add them back, and decode."""
    recognizer = load_recognizer(model, settings=settings)
    dictionary = read_dictionary(dict_directory)
    sentences = list(DataDirectory(labeled).transcripts.values())
    sentences += read_sentences(lm_text, recognizer.metadata.normalizer)
    dataset = DataDirectory(data_dir)
    transcripts = {
        utterance_id: words
        for utterance_id, words in dataset.transcripts.items()
        if len(words) <= MAX_UTTERANCE_WORDS
    }
    modeled_words = {word for sentence in sentences for word in sentence}
    words = _select_words(transcripts.values(), modeled_words & dictionary.lexicon.keys())
    write_lines(out_dir / "words.txt", sorted(words))
    utterances = {
        utterance_id: dataset[utterance_id]
        for utterance_id, reference in transcripts.items()
        if words.intersection(reference)
    }
    write_data_directory(out_dir / "data", utterances)
    subset = DataDirectory(out_dir / "data")
    _build_reduced_lang(dictionary, sentences, words, out_dir / "lang", settings)

    click.echo("| Words | Recall | False alarms | WER % | Seconds | CPU seconds |")
    click.echo("|---|--:|--:|--:|--:|--:|")
    cells = _measure_recognizer(recognizer, subset, words, out_dir / "decode_built_in")
    click.echo(f"| Built in | {cells} | | |")
    reduced_recognizer = recognizer.with_lang(out_dir / "lang")
    for boost in boosts:
        model_directory = out_dir / f"model_{boost:g}"
        start_seconds = time.monotonic()
        start_cpu_seconds = _get_cpu_seconds()
        add_words(reduced_recognizer, out_dir / "words.txt", model_directory, boost=boost)
        seconds = time.monotonic() - start_seconds
        cpu_seconds = _get_cpu_seconds() - start_cpu_seconds
        extended_recognizer = load_recognizer(model_directory, settings=settings)
        cells = _measure_recognizer(
            extended_recognizer, subset, words, out_dir / f"decode_{boost:g}"
        )
        click.echo(f"| Added, boost {boost:g} | {cells} | {seconds:.0f} | {cpu_seconds:.0f} |")


if __name__ == "__main__":
    main()
