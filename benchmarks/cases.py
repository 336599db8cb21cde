"""What is timed. Each command runs in the directory of its size, where $N is 1 or 10."""

from typing import NamedTuple


class Case(NamedTuple):
    """A shell command to time.

    Attributes:
        name: Its row in the table.
        input_size: A description of its input when $N is 1.
        command: The command.
        setup_command: Generates its inputs, and is not timed with it.
    """

    name: str
    input_size: str
    command: str
    setup_command: str = ""


GENERATOR = "python -m benchmarks.inputs"
SPEECH_SIZE = "20 min"
RECIPE_COMMAND = (
    '"$PYHARDMINE_ROOT/run.sh" --labeled labeled --pool pool --dev dev --test test --work-dir work '
    "--lm-text ../corpus/weak.txt --language en --preset fast --set dictionary.large=10000 "
    "--set 'self_training={rounds: 1, expansion_rounds: 1, shares: [1], expansion_shares: [1]}'"
)
LM_OPTION = "--lm ../1/work/data/lang_large/lm.arpa.gz"
POOL_AND_HYPOTHESES = "work/data/pool work/exp/mining/hypotheses"
RECOVERY_ARGUMENTS = (
    "--ref synthetic/text --initial synthetic/seed/text "
    "--self-trained synthetic/self_trained/text --supervised synthetic/supervised/text"
)


def _make_tool_case(name: str, input_size: str, arguments: str, setup_command: str = "") -> Case:
    return Case(
        f"{name}.py", input_size, f'"$PYHARDMINE_ROOT/local/{name}.py" {arguments}', setup_command
    )


def _make_stage_case(number: int, tools: str = "") -> Case:
    command = f'"$PYHARDMINE_ROOT/run.sh" --work-dir work --stage {number} --stop-stage {number}'
    name = f"stage {number}: {tools}" if tools else f"stage {number}"
    return Case(name, SPEECH_SIZE, command)


def _get_synthesis_command(count: int, output_directory: str) -> str:
    return f"{GENERATOR} hypotheses ../corpus/weak.txt $(({count} * N)) {output_directory}"


def _get_confidence_options(data: str) -> str:
    return f"{LM_OPTION} --other {data}/seed"


STAGE_CASES = [
    Case(
        "stage 0: prepare_data.py",
        SPEECH_SIZE,
        f"{RECIPE_COMMAND} --stop-stage 0",
        f"{GENERATOR} speech ../corpus $((20 * N))",
    ),
    _make_stage_case(1, "make_lang.py"),
    _make_stage_case(2, "make_features.py"),
    _make_stage_case(3, "train.py, evaluate.py"),
    _make_stage_case(4, "self_train.py"),
    *map(_make_stage_case, range(5, 10)),
    _make_stage_case(10, "report.py"),
    Case("every stage again, with nothing changed", SPEECH_SIZE, RECIPE_COMMAND),
]
AUDIO_CASES = [
    _make_tool_case("import_audio", SPEECH_SIZE, "recordings imported"),
    _make_tool_case("import_manifest", "12 min", "pool.csv listed"),
    _make_tool_case(
        "transcribe",
        "12 min",
        "../1/work/exp/systems/self_trained/model sample transcribed",
        # The model learned the smaller pool, and would decode that faster than other speech.
        "subset_data_dir.sh ../10/pool $(($(wc -l <../10/pool/utt2spk) * N / 10)) sample",
    ),
    _make_tool_case(
        "add_words",
        "50 words",
        "../1/work/exp/systems/self_trained/model words.txt extended_model",
        f"{GENERATOR} word-list $((50 * N))",
    ),
    _make_tool_case("export_batch", "12 min", f"{POOL_AND_HYPOTHESES} work/data/pool/utt2dur"),
    _make_tool_case(
        "import_labels",
        "12 min",
        "labels/transcribe-1",
        r"sed -i -E '2,$s/,,(\r?)$/,right,\1/' labels/transcribe-1/batch.csv",
    ),
    _make_tool_case("export_data", "12 min", "work/data/pool exported"),
    _make_tool_case("review_labels", "12 min", ""),
    _make_tool_case(
        "rebuild_batch",
        "12 min",
        "--labels restored work/data/pool transcribe-1",
        "mkdir restored && cp -r labels/ledger restored",
    ),
    _make_tool_case("retract_labels", "12 min", "--labels restored transcribe-1"),
    _make_tool_case("cancel_batch", "12 min", "--labels restored transcribe-1"),
]
EXPERIMENT_CASES = [
    _make_tool_case("compare_detectors", SPEECH_SIZE, "work"),
    _make_tool_case(
        "compare_strategies", SPEECH_SIZE, "--strategy random --draws 1 --hours ${N}e-2 work"
    ),
    _make_tool_case("sweep", SPEECH_SIZE, "--set backend=gmm --set self_training.rounds=0 work"),
]
TEXT_CASES = [
    _make_tool_case(
        "score",
        "20,000 utterances",
        "synthetic/text synthetic/seed/text",
        _get_synthesis_command(20_000, "synthetic"),
    ),
    _make_tool_case("wer_recovery", "20,000 utterances", RECOVERY_ARGUMENTS),
    _make_tool_case(
        "word_categories",
        "20,000 utterances",
        "--ref synthetic/text --hyp synthetic/seed/text "
        "--labeled-text labeled/text --pool-text pool/text",
    ),
    _make_tool_case(
        "import_hypotheses", "20,000 utterances", "synthetic synthetic/seed/ctm imported_hypotheses"
    ),
    _make_tool_case(
        "compare",
        "2,000 utterances",
        "--ref small_set/text --utt2spk small_set/utt2spk --system a small_set/seed/text "
        "--system b small_set/supervised/text compared",
        _get_synthesis_command(2000, "small_set"),
    ),
    _make_tool_case(
        "expand_dict",
        "12,000 words",
        "--lexicon lexicon.txt ../1/work/data/dict_small expanded",
        f"{GENERATOR} lexicon $((12000 * N))",
    ),
]
POOL_CASES = [
    _make_tool_case(
        "train_confidence",
        "500 utterances",
        f"{_get_confidence_options('calibration')} calibration calibration/self_trained calibrator",
        _get_synthesis_command(500, "calibration"),
    ),
    _make_tool_case(
        "score_confidence",
        "2,000 utterances",
        f"{_get_confidence_options('small_set')} calibrator small_set small_set/self_trained",
    ),
    _make_tool_case(
        "train_detector",
        "500 utterances",
        f"{_get_confidence_options('calibration')} --labels none --dev "
        "calibration calibration/self_trained "
        "--dev-other calibration/seed calibration/self_trained detector",
    ),
    _make_tool_case(
        "select_confident",
        "100,000 utterances",
        f"{_get_confidence_options('large_set')} --unit word calibrator "
        "large_set large_set/self_trained selected",
        _get_synthesis_command(100_000, "large_set")
        + " && rm -r large_set/text large_set/supervised",
    ),
    _make_tool_case(
        "mine_hard_samples",
        "100,000 utterances",
        f"{_get_confidence_options('large_set')} --labels none --detector "
        "detector --selection selected "
        "--budget-hours $((2 * N)) large_set large_set/self_trained planned",
    ),
]
_DEV_TEXT = "dev/text"
_DEV_AND_HYPOTHESES = "work/data/dev work/exp/mining/hypotheses/dev"
_TINY_SETS = "--labeled tiny/labeled --pool tiny/pool --dev tiny/dev --test tiny/test"
TINY_SETUP_COMMAND = (
    "for s in labeled pool dev test; do subset_data_dir.sh --first $s 2 tiny/$s || exit; done"
)


def _make_tiny_case(name: str, arguments: str, old_outputs: str = "") -> Case:
    """Make a case that first removes `old_outputs`, which the tool would skip or reject."""
    case = _make_tool_case(name, "2 min", arguments)
    if not old_outputs:
        return case
    return case._replace(command=f"rm -rf {old_outputs}; {case.command}")


TINY_CASES = [
    _make_tiny_case("score", f"{_DEV_TEXT} {_DEV_TEXT}"),
    _make_tiny_case(
        "wer_recovery",
        f"--ref {_DEV_TEXT} --initial {_DEV_TEXT} --self-trained {_DEV_TEXT} "
        f"--supervised {_DEV_TEXT}",
    ),
    _make_tiny_case(
        "word_categories",
        f"--ref {_DEV_TEXT} --hyp {_DEV_TEXT} --labeled-text {_DEV_TEXT} --pool-text {_DEV_TEXT}",
    ),
    _make_tiny_case(
        "compare", f"--ref {_DEV_TEXT} --system a {_DEV_TEXT} tiny/compared", "tiny/compared"
    ),
    _make_tiny_case("prepare_data", f"{_TINY_SETS} --language en tiny/data", "tiny/data"),
    _make_tiny_case("import_manifest", "pool.csv listed"),
    _make_tiny_case("import_hypotheses", f"{_DEV_AND_HYPOTHESES}/ctm tiny/hypotheses"),
    _make_tiny_case("train_confidence", f"{_DEV_AND_HYPOTHESES} tiny/calibrator"),
    _make_tiny_case("score_confidence", f"tiny/calibrator {_DEV_AND_HYPOTHESES}"),
    _make_tiny_case("select_confident", f"tiny/calibrator {_DEV_AND_HYPOTHESES} tiny/kept"),
    _make_tiny_case("mine_hard_samples", f"--labels none {_DEV_AND_HYPOTHESES} tiny/plan"),
    _make_tiny_case(
        "export_batch",
        f"--labels tiny/labels {_DEV_AND_HYPOTHESES} tiny/plan/plan.txt",
        "tiny/labels",
    ),
    _make_tiny_case(
        "expand_dict", "--lexicon work/data/dict_small/lexicon.txt work/data/dict_small tiny/d"
    ),
    _make_tiny_case("import_labels", "labels/transcribe-1"),
    _make_tiny_case(
        "export_data",
        "--labels none --supervision tiny/kept/supervision.jsonl work/data/dev tiny/exported",
    ),
    _make_tiny_case("import_audio", "--no-segment tiny/exported/audio tiny/whole", "tiny/whole"),
    _make_tiny_case("report", "work", "work/exp/report"),
    _make_tiny_case(
        "make_features", "--set backend=gmm tiny/data/{labeled,dev,test}", "tiny/data/*/mfcc"
    ),
    _make_tiny_case(
        "make_lang", "--set dictionary.large=100 tiny/data/labeled tiny/{dict,lang}", "tiny/lang"
    ),
    _make_tiny_case(
        "train", "--set backend=gmm tiny/data/labeled tiny/lang tiny/seed", "tiny/seed"
    ),
    _make_tiny_case(
        "evaluate",
        "tiny/{seed,lang} tiny/data/{dev,test} tiny/system",
        "tiny/system tiny/seed/decode_*",
    ),
    _make_tiny_case(
        "transcribe", "tiny/system/model tiny/test tiny/transcribed", "tiny/transcribed"
    ),
]
"""At most two minutes of speech, for the tools that need no torch."""
CASES = [*STAGE_CASES, *AUDIO_CASES, *TEXT_CASES, *POOL_CASES, *EXPERIMENT_CASES]
