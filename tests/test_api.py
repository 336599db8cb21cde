"""The public API, and the example in its documentation."""

import inspect
import re
import sys

import pytest
from helpers import ROOT, read_tree, run_command

import pyhardmine

DOCUMENTATION = (ROOT / "docs/api.md").read_text()

# A program that runs the file in argv[1], and then checks that the process is as it was.
STATE_CHECK = """
import gc, logging, os, random, runpy, signal, sys
import numpy

def get_process_state():
    return [
        dict(os.environ),
        os.getcwd(),
        gc.get_threshold(),
        logging.root.handlers[:],
        signal.getsignal(signal.SIGINT),
        random.getstate(),
        numpy.random.get_state()[1].tolist(),
    ]

# Importing these sets environment variables and draws a random number.
import sklearn.linear_model, sklearn.metrics, sklearn.neural_network
initial_state = get_process_state()
runpy.run_path(sys.argv[1])
assert get_process_state() == initial_state
"""


@pytest.mark.parametrize("name", pyhardmine.__all__)
def test_every_public_name_is_documented(name):
    assert inspect.getdoc(getattr(pyhardmine, name))
    assert f"| `{name}" in DOCUMENTATION


def test_an_unknown_name_is_an_attribute_error():
    with pytest.raises(AttributeError, match="no attribute 'transcribe'"):
        _ = pyhardmine.transcribe


def test_overrides_may_be_dotted_or_nested(tmp_path):
    overrides = {"lm.order": 2, "mining": {"budget_hours": 2}, "inputs.lm_text": tmp_path}
    settings = pyhardmine.load_settings("tiny", overrides=overrides)
    assert (settings.preset, settings.backend, settings.lm.order) == ("tiny", "gmm", 2)
    assert (settings.mining.budget_hours, settings.mining.rounds) == (2, 0)
    assert settings.inputs.lm_text == str(tmp_path)
    with pytest.raises(pyhardmine.UserError, match="ordr"):
        pyhardmine.load_settings(overrides={"lm.ordr": 2})


@pytest.mark.slow
def test_the_example_runs_without_path_sh_and_prints_only_its_own_output(tmp_path):
    (example,) = re.findall(r"```python\n(.*?)```", DOCUMENTATION, re.DOTALL)
    (tmp_path / "example.py").write_text(example)
    run_command("pyhardmine", "prepare-demo", "--slice", ROOT / "downloads", tmp_path / "demo")
    input_files = read_tree(tmp_path / "demo")

    environment = {"PATH": "/usr/bin:/bin"} if (ROOT / ".kaldi").exists() else None
    result = run_command(
        sys.executable, "-c", STATE_CHECK, "example.py", cwd=tmp_path, env=environment
    )

    assert result.stderr == ""
    output = dict(line.split(": ", 1) for line in result.stdout.splitlines())
    assert len(output) == example.count("print(")
    assert 0 < float(output["Seed WER"].removesuffix("%")) < 100
    assert int(output["Pseudo-labeled spans"]) > 0
    assert (tmp_path / output["Sheet to send"]).is_file()
    assert (tmp_path / "exp/self_training/round1/final.mdl").is_file()
    assert 0 < pyhardmine.Ledger(tmp_path / "labels").get_committed_seconds() <= 36
    assert read_tree(tmp_path / "demo") == input_files
