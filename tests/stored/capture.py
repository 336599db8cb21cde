"""Rewrite the archives under format_1/ by running a release on generated data.

Usage: python tests/stored/capture.py RELEASE_CHECKOUT [PART...]

RELEASE_CHECKOUT is a checkout of commit 91592bb in which `utils/setup.sh hf` has run. Every stored
file is written by its code, and so is every expected output. Each PART is one archive; the default
is all of them, in order. `tool_outputs` is computed from the `work_directories` archive.
"""

import argparse
import json
import shutil
import subprocess
import tempfile
from pathlib import Path

from archives import acquire_capture_directory, extract_archive, write_archive
from commands import DEV_HYPOTHESES, DEV_OPTIONS, HF_DATASETS, MODEL_DIRECTORIES, TOOL_COMMANDS
from toy_corpus import write_answers, write_corpus

SCRIPT_DIRECTORY = Path(__file__).resolve().parent
DATASET_OPTIONS = [f"--{name} corpus/{name}" for name in ("labeled", "pool", "dev", "test")]
RECIPE_SETTINGS = {
    "backend": "nnet",
    "jobs": {"nj": 1, "gpu": False},
    "dictionary": {"small": 16, "large": 30},
    "lm": {"order": 2, "rescoring_order": 3},
    "gmm": {"vtln": True},
    "nnet": {"width": 24, "blocks": 3, "min_steps": 150},
    "self_training": {"rounds": 1, "shares": [1], "expansion_rounds": 1},
    "detector": {"units": 30, "width": 8, "epochs": 5},
    "mining": {"budget_hours": 0.009, "judging_share": 0.2, "rounds": 1},
}


def run_release(release_directory: Path, work_directory: Path, *command: str | Path) -> None:
    """Run a command in the release's environment. A relative script path is the release's."""
    program, *arguments = command
    if (release_directory / program).is_file():
        program = release_directory / program
    shell_code = '. "$0/path.sh" && exec "$@"'
    subprocess.run(
        ["bash", "-c", shell_code, release_directory, program, *arguments],
        cwd=work_directory,
        check=True,
    )


def list_forbidden_texts(release_directory: Path) -> list[str]:
    """Return the paths of this machine, which no archive may contain."""
    directories = [release_directory, SCRIPT_DIRECTORY.parent.parent, Path.home()]
    return [f"{directory}/" for directory in directories]


def capture_work_directories(release_directory: Path) -> None:
    """Store one run at its two pauses for annotation, and at its end."""
    with acquire_capture_directory() as directory:
        write_corpus(directory / "corpus")
        (directory / "config.yaml").write_text(json.dumps(RECIPE_SETTINGS))
        options = " ".join(DATASET_OPTIONS).split()
        options += ["--lm-text", "corpus/lm.txt", "--preset", "tiny", "--config", "config.yaml"]
        for snapshot_name, batch_name, resume_stage in (
            ("paused_stage_6", "judge-1", "6"),
            ("paused_stage_7", "transcribe-1", "7"),
            ("finished", None, None),
        ):
            run_release(release_directory, directory, "run.sh", *options, "--work-dir", "work")
            snapshot_directory = directory / "snapshots" / snapshot_name
            shutil.copytree(directory / "work", snapshot_directory, symlinks=True)
            if batch_name is not None:
                write_answers(directory / "work/labels", batch_name)
                options = ["--stage", resume_stage]
        forbidden_texts = list_forbidden_texts(release_directory)
        write_archive("work_directories", directory / "snapshots", forbidden_texts)


def capture_tool_outputs(release_directory: Path) -> None:
    """Store a calibrator, and the output of each tool on the finished work directory."""
    with acquire_capture_directory() as directory:
        audio_digest = write_corpus(directory / "corpus")
        extract_archive("work_directories", "finished", directory / "work")
        arguments = [*DEV_OPTIONS, "corpus/dev", DEV_HYPOTHESES, "calibrator"]
        run_release(release_directory, directory, "local/train_confidence.py", *arguments)
        for name, command in TOOL_COMMANDS.items():
            run_release(release_directory, directory, *command, f"outputs/{name}")
        for name, model in MODEL_DIRECTORIES.items():
            arguments = ["--nj", "1", model, "corpus/test", f"outputs/{name}"]
            run_release(release_directory, directory, "local/transcribe.py", *arguments)
        stored_directory = directory / "stored"
        shutil.copytree(directory / "calibrator", stored_directory / "calibrator")
        shutil.copytree(
            directory / "outputs",
            stored_directory / "expected",
            ignore=shutil.ignore_patterns(".*", "*.wav", "*.png", "*.svg", "*.pdf"),
        )
        (stored_directory / "expected/audio.sha256").write_text(f"{audio_digest}\n")
        write_archive("tool_outputs", stored_directory, list_forbidden_texts(release_directory))


def capture_hf_models(release_directory: Path) -> None:
    """Store a fine-tuned CTC model and Whisper model, and their transcriptions."""
    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        write_corpus(directory / "corpus")
        initializer = SCRIPT_DIRECTORY / "initialize_hf_models.py"
        run_release(release_directory, directory, "python", initializer, "initial")
        options = " ".join(DATASET_OPTIONS).split()
        run_release(release_directory, directory, "local/prepare_data.py", *options, "data")
        for name, dataset in HF_DATASETS.items():
            arguments = ["--nj", "1", "--set", "backend=hf", "--set", "jobs.gpu=false"]
            arguments += ["--set", f"hf.model={directory}/initial/{name}"]
            arguments += ["--set", "hf.min_steps=600", "--set", "hf.learning_rate=0.008"]
            arguments += ["data/labeled", "unused_lang", f"stored/{name}"]
            run_release(release_directory, directory, "local/train.py", *arguments)
            arguments = ["--nj", "1", f"stored/{name}", dataset, f"outputs/{name}"]
            run_release(release_directory, directory, "local/transcribe.py", *arguments)
        shutil.copytree(
            directory / "outputs",
            directory / "stored/expected",
            ignore=shutil.ignore_patterns(".*"),
        )
        forbidden_texts = [*list_forbidden_texts(release_directory), directory_name]
        write_archive("hf_models", directory / "stored", forbidden_texts)


def main() -> None:
    capture_functions = {
        "work_directories": capture_work_directories,
        "tool_outputs": capture_tool_outputs,
        "hf_models": capture_hf_models,
    }
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("release_checkout", type=Path)
    parser.add_argument("parts", nargs="*", help=", ".join(capture_functions))
    arguments = parser.parse_args()
    if unknown_parts := set(arguments.parts) - capture_functions.keys():
        parser.error(f"parts={sorted(unknown_parts)} must be among {list(capture_functions)}.")
    for part in arguments.parts or capture_functions:
        capture_functions[part](arguments.release_checkout.resolve())


if __name__ == "__main__":
    main()
