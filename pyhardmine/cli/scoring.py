"""Commands that score hypotheses against references."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from pyhardmine.cli.options import (
    INPUT_DIRECTORY,
    INPUT_FILE,
    add_json_option,
    add_text_options,
    print_json,
)
from pyhardmine.common.lazy import import_lazily

if TYPE_CHECKING:
    from pyhardmine.data import text
    from pyhardmine.decoding import metadata
    from pyhardmine.language import normalization
    from pyhardmine.scoring import categories, cer, formatting, recovery, transcripts, wer
else:
    categories = import_lazily("pyhardmine.scoring.categories")
    cer = import_lazily("pyhardmine.scoring.cer")
    formatting = import_lazily("pyhardmine.scoring.formatting")
    metadata = import_lazily("pyhardmine.decoding.metadata")
    text = import_lazily("pyhardmine.data.text")
    transcripts = import_lazily("pyhardmine.scoring.transcripts")
    normalization = import_lazily("pyhardmine.language.normalization")
    recovery = import_lazily("pyhardmine.scoring.recovery")
    wer = import_lazily("pyhardmine.scoring.wer")


@click.command("score")
@click.option("--cer", "use_characters", is_flag=True, help="Count characters instead of words.")
@click.option("--normalize", is_flag=True, help="Ignore case, punctuation and tags; spell numbers.")
@add_text_options
@click.option(
    "--like",
    "normalizer_directory",
    type=INPUT_DIRECTORY,
    help="Normalize exactly as this model or prepared data directory does.",
)
@click.argument("ref", type=INPUT_FILE)
@click.argument("hyp", type=INPUT_FILE)
def score_transcripts(
    ref: Path,
    hyp: Path,
    language: str | None,
    letters: str | None,
    normalizer_directory: Path | None,
    *,
    use_characters: bool,
    normalize: bool,
    remove_marks: bool,
) -> None:
    """Word or character error rate of two Kaldi text files, printed as compute-wer prints it."""
    if (language or letters or remove_marks) and not normalize:
        raise click.UsageError(
            "--language, --letters or --remove-marks applies only with --normalize."
        )
    references = transcripts.load_transcripts(ref, "references")
    hypotheses = transcripts.load_hypothesis_transcripts(hyp, references)
    if normalizer_directory is not None:
        normalizer = metadata.read_directory_normalizer(normalizer_directory)
        references, hypotheses = normalization.normalize_pair(references, hypotheses, normalizer)
    elif normalize:
        text_settings = text.make_text_settings(language, letters, remove_marks=remove_marks)
        references, hypotheses = normalization.normalize_for_scoring(
            references, hypotheses, text_settings
        )
    elif formatting.differs_mostly_in_formatting(references, hypotheses):
        click.echo(
            "Most differences are in case, punctuation or spacing, which --normalize ignores.",
            err=True,
        )
    if use_characters:
        click.echo(wer.format_kaldi_summary(cer.score_characters(references, hypotheses), "CER"))
    else:
        click.echo(wer.format_kaldi_summary(wer.score_transcripts(references, hypotheses)))


@click.command("wer-recovery")
@click.option("--ref", type=INPUT_FILE, required=True, help="The references.")
@click.option("--initial", type=INPUT_FILE, required=True, help="The seed's hypotheses.")
@click.option("--self-trained", type=INPUT_FILE, required=True)
@click.option("--supervised", type=INPUT_FILE, required=True)
@click.option("--utt2spk", type=INPUT_FILE, help="Resample speakers, if there are ten or more.")
@add_json_option
def compute_wer_recovery(
    ref: Path,
    initial: Path,
    self_trained: Path,
    supervised: Path,
    utt2spk: Path | None,
    *,
    as_json: bool,
) -> None:
    """The fraction of the supervised gain that self-training recovers, with a 95% interval."""
    result = recovery.compute_wer_recovery(
        ref, initial=initial, self_trained=self_trained, supervised=supervised, speakers=utt2spk
    )
    if as_json:
        print_json(
            {
                "recovery": result.recovery.recovery,
                "interval": result.recovery.interval,
                "wer": {name: estimate.value for name, estimate in result.wers.items()},
                "resampled": result.resampling_unit,
            }
        )
        return
    for name, estimate in result.wers.items():
        click.echo(f"{name.replace('_', '-'):<13} WER {estimate}")
    click.echo(f"Recovery: {result.recovery}")
    click.echo(f"Intervals are 95%, from resampling {result.unit_count} {result.resampling_unit}.")


@click.command("word-categories")
@click.option("--ref", type=INPUT_FILE, required=True)
@click.option("--hyp", type=INPUT_FILE, required=True)
@click.option("--labeled-text", type=INPUT_FILE, required=True)
@click.option("--pool-text", type=INPUT_FILE, required=True)
@add_json_option
def score_word_categories(
    ref: Path, hyp: Path, labeled_text: Path, pool_text: Path, *, as_json: bool
) -> None:
    """Accuracy on words in the labeled text, only in the pool's, and in neither (oot)."""
    results = categories.score_word_categories(
        ref, hyp, labeled_text=labeled_text, pool_text=pool_text
    )
    if as_json:
        print_json(results)
        return
    click.echo(f"{'category':<10}{'types':>8}{'tokens':>9}{'accuracy':>11}")
    for name, result in results.items():
        accuracy = "undefined" if result.accuracy is None else f"{result.accuracy:.1f}%"
        click.echo(f"{name:<10}{result.types:>8}{result.tokens:>9}{accuracy:>11}")
