"""The commands whose output capture.py records and the tests reproduce.

Each runs in a directory that has `corpus/`, the finished `work/` and `calibrator/`, and takes an
output directory as its last argument.
"""

POOL_HYPOTHESES = "work/exp/mining/hypotheses"
DEV_HYPOTHESES = f"{POOL_HYPOTHESES}/dev"
LM_OPTION = ("--lm", "work/data/lang_large/lm.arpa.gz")
POOL_OPTIONS = (*LM_OPTION, "--other", f"{POOL_HYPOTHESES}/other1")
DEV_OPTIONS = (*LM_OPTION, "--other", f"{DEV_HYPOTHESES}/other1")

MODEL_DIRECTORIES = {
    "gmm": "work/exp/systems/seed/model",
    "nnet": "work/exp/systems/final/model",
}
# The data directory that each architecture transcribes. Whisper is too small to generalize.
HF_DATASETS = {"ctc": "corpus/test", "whisper": "corpus/labeled"}

TOOL_COMMANDS = {
    "confidence": (
        *("local/score_confidence.py", *DEV_OPTIONS),
        *("calibrator", "corpus/dev", DEV_HYPOTHESES, "--out"),
    ),
    "selection": (
        *("local/select_confident.py", *POOL_OPTIONS, "--unit", "word"),
        *("calibrator", "corpus/pool", POOL_HYPOTHESES),
    ),
    "plan": (
        *("local/mine_hard_samples.py", *POOL_OPTIONS, "--budget-hours", "0.02"),
        *("--detector", "work/exp/mining/detector", "--labels", "work/labels"),
        *("corpus/pool", POOL_HYPOTHESES),
    ),
    "export": ("local/export_data.py", "--labels", "work/labels", "corpus/pool"),
}
