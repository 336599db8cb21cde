"""run.pl, parse_options.sh, the scripts of local/, and run.sh's checks of its options."""

import re
import sys

import pytest
from helpers import ROOT, run_command, write_text

from pyhardmine.cli.main import command_group
from pyhardmine.execution.launch_request import LaunchRequest


def test_run_pl_runs_an_array_and_writes_kaldi_logs(tmp_path):
    log = tmp_path / "new dir/a.JOB.log"
    run_command(
        "utils/run.pl", "--mem", "4G", "JOB=2:3", log, "echo", "task  JOB", "|", "tr", "a", "A"
    )
    lines = (log.parent / "a.3.log").read_text().splitlines()
    assert sorted(path.name for path in log.parent.iterdir()) == ["a.2.log", "a.3.log"]
    assert lines[0] == '# echo "task  3" | tr a A '
    assert lines[1].startswith("# Started at ")
    assert lines[2:4] == ["#", "tAsk  3"]
    assert re.fullmatch(r"# Accounting: time=\d+ threads=1", lines[4])
    assert lines[5].startswith("# Ended (code 0) at ")


@pytest.mark.parametrize(
    "command",
    [
        ["false", "|", "cat"],
        ["echo", "with status 0", ";", "exit", "3"],
        ["kill", "-9", "$BASHPID"],
        ["exit", "137"],
        ["no-such-program"],
    ],
)
def test_run_pl_fails_when_a_task_does(tmp_path, command):
    result = run_command("utils/run.pl", tmp_path / "a.log", *command, status=1)
    assert f"job failed, log is in {tmp_path / 'a.log'}" in result.stderr


def test_run_pl_finishes_the_other_tasks_one_at_a_time(tmp_path):
    task = ["mkdir", "busy", "&&", "sleep", "0.05", "&&", "rmdir", "busy"]
    task += ["&&", "test", "JOB", "!=", "1"]
    result = run_command(
        "utils/run.pl", "--max-jobs-run", 1, "JOB=1:4", "JOB.log", *task, status=1, cwd=tmp_path
    )
    assert "1 / 4 failed" in result.stderr


@pytest.mark.parametrize(
    "arguments", [["JOB=1:2", "a.log", "true"], ["JOB=0:2", "JOB.log", "true"], ["a.log"]]
)
def test_run_pl_rejects_invalid_arguments(tmp_path, arguments):
    assert "usage" in run_command("utils/run.pl", *arguments, status=2, cwd=tmp_path).stderr


def parse_options(*arguments, status=0):
    script = f"""set -u; name=a my_lang=b flag=false; . '{ROOT}/utils/parse_options.sh'
        echo "$name|$my_lang|$flag|$*" """
    return run_command("bash", "-c", script, "script", *arguments, status=status, timeout=10)


@pytest.mark.parametrize(
    ("first", "name", "numbers"),
    [
        ("JOB=2:4", "JOB", [2, 3, 4]),
        ("_n1=0", "_n1", [0]),
        *((log, "", [0]) for log in ("=1:2", "a/JOB=1:2", "JOB=", "JOB=1:", "JOB=1:2:3", "JOB=-1")),
    ],
)
def test_an_array_range_is_distinguished_from_a_log_path(first, name, numbers):
    request = LaunchRequest([first, "JOB.log", "true"])
    assert (request.array_name, list(request.task_numbers)) == (name, numbers)
    assert request.log_template == ("JOB.log" if name else first)


def test_parse_options_keeps_values_as_text():
    result = parse_options(
        "--name", "$(id) it's", "--my-lang", "", "--flag", "true", "rest", "--later"
    )
    assert result.stdout == "$(id) it's||true|rest --later\n"


def test_the_command_line_overrides_a_config_file(tmp_path):
    config = write_text(tmp_path / "config", "name=x / my_lang=y")
    assert parse_options("--name", "z", "--config", config).stdout == "z|y|false|\n"


@pytest.mark.parametrize(
    "arguments", [["--name"], ["--other", "1"], ["--name=1"], ["--flag", "yes"], ["--PATH", "x"]]
)
def test_parse_options_rejects_invalid_arguments(arguments):
    assert arguments[0].split("=")[0] in parse_options(*arguments, status=2).stderr


def test_every_tool_is_a_command_with_help():
    for script in (ROOT / "local").glob("*.py"):
        command = command_group.commands[script.stem.replace("_", "-")]
        assert command.help.split()[0] in run_command(script, "--help").stdout


def test_setup_checks_for_every_program_that_the_steps_call():
    scripts = " ".join(path.read_text() for path in (ROOT / "steps").rglob("*.sh"))
    listing = run_command(
        "bash",
        "-c",
        'ls "$(dirname "$(command -v gmm-est)")" "$(dirname "$(command -v fstcompile)")"',
    )
    called_programs = set(re.findall(r"[a-z][a-z0-9-]+", scripts)) & set(listing.stdout.split())
    assert "gmm-est" in called_programs
    assert called_programs <= set((ROOT / "utils/programs.txt").read_text().split())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--stage", "abc"], "stages run from 0 to 10"),
        (["--stage", "5", "--stop-stage", "4"], "comes before"),
        (["--pool", "."], "needs both --labeled"),
        (["--pool", "nowhere", "--labeled", "."], "does not exist"),
        (["--pool", ".", "--labeled", ".", "--budget-hours", "-1"], "budget_hours"),
        (["--pool", ".", "--labeled", ".", "--preset", "huge"], "no preset 'huge'"),
        (["--pool", ".", "--labeled", ".", "--set", "lm.ordr=2"], "ordr"),
    ],
)
def test_run_sh_rejects_invalid_arguments(tmp_path, arguments, message):
    assert message in run_command("run.sh", *arguments, status=2, cwd=tmp_path).stderr


def test_a_foreign_settings_file_is_not_overwritten(tmp_path):
    foreign_settings = write_text(tmp_path / "settings.yaml", "mine: 1")
    result = run_command("run.sh", "--labeled", ".", "--pool", ".", status=1, cwd=tmp_path)
    assert "would be lost" in result.stderr
    assert foreign_settings.read_text() == "mine: 1\n"


@pytest.mark.parametrize("arguments", [["--help"], ["train", "--help"], ["report", "--help"]])
def test_help_imports_no_library_but_click(arguments):
    result = run_command(sys.executable, "-X", "importtime", "-m", "pyhardmine", *arguments)
    modules = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "click" in modules
    assert not modules & {"numpy", "msgspec", "yaml", "torch"}
