"""The first two sections of a run's report: what was gained, and what to do next."""

from collections.abc import Iterator

from pyhardmine.common.messages import format_count
from pyhardmine.reporting.document import ReportSection
from pyhardmine.reporting.metrics.results import RunResults
from pyhardmine.reporting.metrics.vocabulary import DictionaryMetrics
from pyhardmine.reporting.sections.cycles import describe_forecast
from pyhardmine.reporting.sections.formatting import classify_gain, format_hours, format_interval
from pyhardmine.scoring.intervals import Estimate

# The report gives advice when a run is on the wrong side of one of these.
MIN_TEST_WORDS = 5000
MAX_OOV_PERCENT = 3.0
MIN_BIGRAMS = 100_000
MIN_POOL_TO_LABELED_RATIO = 20  # as in the paper
WORTHWHILE_ROUND_GAIN_POINTS = 0.5

SIMULATION_NOTE = (
    "The paid time in this report was simulated: its judgements and transcripts came from the "
    "pool's references, not from a transcriber, and nothing was bought."
)


def make_summary_section(results: RunResults) -> ReportSection:
    """State what self-training, any teacher and the paid transcripts each gained."""
    paragraphs = []
    if results.spending.is_simulated and results.spending.hours:
        paragraphs.append(SIMULATION_NOTE)
    paragraphs += _describe_self_training(results)
    if "taught" in results.systems:
        paragraphs.append(_describe_teaching(results))
    paragraphs += _describe_retraining(results)
    if "pretrained" in results.systems:
        paragraphs += _compare_with_pretrained(results)
    if results.test_word_count < MIN_TEST_WORDS:
        paragraphs.append(
            f"The test set is small ({results.test_word_count:,} words), so these figures prove "
            "little: read the intervals before the numbers."
        )
    return ReportSection("Summary", paragraphs=paragraphs)


def make_advice_section(results: RunResults) -> ReportSection:
    """Suggest next steps, with those that cost no paid time first."""
    paragraphs: list[str] = []
    if results.dictionaries:
        paragraphs += _advise_on_dictionary(results.dictionaries["large"])
    paragraphs += _advise_on_rounds(results)
    paragraphs += _advise_on_pool_size(results)
    paragraphs.append(_advise_on_budget(results))
    return ReportSection("What to do next", paragraphs=paragraphs)


def describe_gain(gain: Estimate) -> str:
    """Describe a WER reduction as a noun phrase, with its interval and any doubt."""
    lower, upper = gain.interval
    if lower == upper == 0:
        return "no change"
    direction = "gain"
    interval = gain.interval
    if gain.value < 0:
        direction = "loss"
        interval = (-upper, -lower)
    description = (
        f"a {direction} of {abs(gain.value):.1f} points (95% interval {format_interval(interval)})"
    )
    if classify_gain(gain) == "unclear":
        description += ", which may be chance"
    return description


def _describe_self_training(results: RunResults) -> Iterator[str]:
    systems = results.systems
    yield (
        f"Self-training took test WER from {systems['seed'].wer:.1f}% to "
        f"{systems['self_trained'].wer:.1f}%: "
        f"{describe_gain(results.get_gain('seed', 'self_trained'))}."
    )
    if results.recovery is not None:
        yield (
            f"WER recovery: {results.recovery}. Recovery is self-training's gain as a percentage "
            "of the gain from transcribing the whole pool, which gives "
            f"{systems['supervised'].wer:.1f}% WER. At 100%, self-training would equal that."
        )
    else:
        yield (
            "The pool has no references, so the supervised WER, WER recovery and recovery by word "
            "category are not available."
        )
    if results.dictionaries:
        yield _describe_expansion(results)
    if "self_trained_lm" in systems:
        gain = results.get_gain("self_trained", "self_trained_lm")
        yield f"Self-training the language model too gave {describe_gain(gain)}."


def _describe_expansion(results: RunResults) -> str:
    if len(results.self_training["large"].rounds) == 1:
        return "Self-training was not repeated with the large dictionary."
    cpu_minutes = results.expansion_cpu_seconds / 60
    cost = f"Self-training again with the large dictionary took {cpu_minutes:.1f} CPU minutes"
    if results.systems["self_trained"].same_as:
        return f"{cost} and did not help: the new model was no better on dev."
    gain = results.get_gain("expanded", "self_trained")
    conclusion = "It did not clearly help."
    if classify_gain(gain) == "better":
        conclusion = "It was worth its compute."
    return (
        f"{cost}. Against adding the words at decoding time, that is {describe_gain(gain)}. "
        f"{conclusion}"
    )


def _describe_retraining(results: RunResults) -> Iterator[str]:
    name = results.retrained_name
    if results.spending.hours:
        paid_time = f"{format_hours(results.spending.hours)} of paid time"
        if len(results.cycles) > 1:
            paid_time += f" over {results.cycles[-1].number} cycles"
        if results.systems[name].same_as:
            yield f"{paid_time} gave no better model on dev."
        else:
            yield (
                f"With {paid_time}, WER is {results.systems[name].wer:.1f}%: "
                f"{describe_gain(results.get_gain(results.unpaid_name, name))}."
            )
    student_name = results.student_name
    if name != student_name and not results.systems[student_name].same_as:
        yield (
            f"Further self-training ends at {results.systems[student_name].wer:.1f}%: "
            f"{describe_gain(results.get_gain(name, student_name))}."
        )


def _describe_teaching(results: RunResults) -> str:
    return (
        "A further round, with the pretrained teacher's labels, took it to "
        f"{results.systems['taught'].wer:.1f}%: "
        f"{describe_gain(results.get_gain('self_trained', 'taught'))}."
    )


def _compare_with_pretrained(results: RunResults) -> Iterator[str]:
    systems = results.systems
    introduction = f"The pretrained model as it comes has {systems['pretrained'].wer:.1f}% WER."
    if systems["final"].same_as == "pretrained":
        yield f"{introduction} No trained model matched it on dev, so it is the final system."
        return
    gain = describe_gain(results.get_gain("pretrained", "final"))
    yield f"{introduction} The final system has {systems['final'].wer:.1f}%: {gain}."
    if results.is_final_combined:
        yield (
            "The final system runs that model and the student, and combines their words. For "
            "speed, transcribe with the student alone: exp/systems/student/model."
        )


def _advise_on_dictionary(dictionary: DictionaryMetrics) -> Iterator[str]:
    if dictionary.bigram_count < MIN_BIGRAMS:
        yield (
            "Give the language model more text, with --lm-text. It has "
            f"{dictionary.bigram_count:,} bigrams (word pairs), and a stronger one improves both "
            "the pseudo-labels and the final decoding."
        )
    if dictionary.test_oov_rate > MAX_OOV_PERCENT and not dictionary.is_open:
        yield (
            f"Extend the dictionary, since {dictionary.test_oov_rate:.1f}% of the test words are "
            "out of vocabulary: raise dictionary.large, or give --lexicon, --lm-text or --keywords."
        )
    if dictionary.predicted_count:
        yield (
            f"Check the {format_count(dictionary.predicted_count, 'predicted pronunciation')} in "
            "data/dict_large/guessed_words.txt, and put corrections in your --lexicon."
        )


def _advise_on_rounds(results: RunResults) -> Iterator[str]:
    """Suggest another round if the last one that ran was still improving."""
    for size, setting_name in (("large", "expansion_rounds"), ("small", "rounds")):
        rounds = results.self_training[size].rounds
        if len(rounds) == 1:
            continue
        gain = rounds[-2].dev_wer - rounds[-1].dev_wer
        if gain >= WORTHWHILE_ROUND_GAIN_POINTS:
            yield (
                f"Raise self_training.{setting_name}: "
                f"the last round gained {gain:.1f} points on dev."
            )
        return


def _advise_on_pool_size(results: RunResults) -> Iterator[str]:
    labeled_hours = results.datasets["labeled"].hours
    if not labeled_hours:
        return
    ratio = results.datasets["pool"].hours / labeled_hours
    if ratio < MIN_POOL_TO_LABELED_RATIO:
        yield (
            f"Collect more untranscribed audio. The pool is {ratio:.1f} times the labeled data; "
            "in the paper, ten times the audio gained more than ten times the transcripts."
        )


def _advise_on_budget(results: RunResults) -> str:
    if results.next_hour is not None:
        return describe_forecast(results.next_hour)
    if not results.spending.hours:
        return "Try a paid hour, with ./run.sh --next-cycle --budget-hours 1."
    return "To buy more, run ./run.sh --next-cycle. Its report forecasts the next hour's gain."
