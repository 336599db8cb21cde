"""The recipe from an installed package, outside any checkout."""

import os
import shutil
import sys
from pathlib import Path

import pytest
from helpers import ROOT, read_results, run_command

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """A git repository of the working tree."""
    directory = tmp_path_factory.mktemp("repository")
    listing = run_command("git", "ls-files", "-co", "--exclude-standard", cwd=ROOT)
    for name in listing.stdout.splitlines():
        if (ROOT / name).exists():
            (directory / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, directory / name)
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    run_command("git", "init", directory)
    run_command("git", "add", ".", cwd=directory)
    run_command("git", *identity, "commit", "-m", "Test", cwd=directory)
    return directory


def install_recipe(requirement, directory):
    """Install the package, and run its `pyhardmine init` with this environment's dependencies."""
    site_directory = directory / "site"
    options = ["--python", sys.executable, "--no-deps", "--target", site_directory]
    run_command("uv", "pip", "install", *options, requirement)
    environment = os.environ | {"PYTHONPATH": str(site_directory)}
    program = site_directory / "bin/pyhardmine"
    run_command(program, "init", "my recipe", cwd=directory, env=environment)
    shutil.rmtree(site_directory)
    return directory / "my recipe"


def read_files(directory):
    """Return each file's content and whether it is executable, by relative path."""
    return {
        path.relative_to(directory): (path.read_bytes(), os.access(path, os.X_OK))
        for path in directory.rglob("*")
        if path.is_file()
    }


@pytest.mark.extended
def test_a_wheel_and_a_git_url_give_a_recipe_that_sets_itself_up(repository, tmp_path):
    run_command("uv", "build", "--python", sys.executable, "--out-dir", tmp_path, repository)
    (wheel,) = tmp_path.glob("*.whl")
    recipe = install_recipe(wheel, tmp_path / "wheel")
    git_recipe = install_recipe(f"git+file://{repository}", tmp_path / "git")
    assert read_files(recipe) == read_files(git_recipe)
    assert read_files(recipe).items() <= read_files(repository).items()
    assert {"uv.lock", ".python-version"} <= {path.name for path in recipe.iterdir()}

    # Kaldi is found through KALDI_ROOT, and nothing else of this environment is left on PATH.
    kaldi_root = Path(shutil.which("gmm-est")).parent.parent
    search_path = [path for path in os.get_exec_path() if not path.startswith(str(ROOT))]
    environment = os.environ | {
        "PATH": os.pathsep.join(search_path),
        "KALDI_ROOT": os.environ.get("KALDI_ROOT", str(kaldi_root)),
    }
    options = ["--preset", "tiny", "--budget-hours", 0, "--set", "self_training.rounds=0"]
    run_command(recipe / "run.sh", *options, cwd=recipe, env=environment)
    systems = read_results(recipe)["systems"]
    assert systems["final"]["wer"] == systems["self_trained"]["wer"]
    assert not (recipe / ".kaldi").exists()
    assert "already has" in run_command("pyhardmine", "init", recipe, status=1).stderr
