"""utils/setup.sh with the real uv and pip, on stand-in wheels from an index on loopback."""

import hashlib
import os
import re
import shutil
import socket
import sys
import threading
import tomllib
import zipfile
from dataclasses import dataclass
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from helpers import ROOT, run_command
from uv import find_uv_bin

PROJECT = """
[project]
name = "stand-in"
version = "1"
requires-python = ">=3.14"
[project.optional-dependencies]
recipe = ["torch"]
hf = ["transformers"]
lint = ["ruff"]
"""
# The real uv, except that MOCK_UV can hide the machine's Python or kill an installation.
UV_SCRIPT = f"""#!/bin/sh
case "$MOCK_UV $*" in
no-python*" python find "*) exit 2 ;;
killed*" --requirements "*) rm -f "$MOCK_DELETED_FILE"; kill -9 $$ ;;
esac
exec '{find_uv_bin()}' "$@"
"""
RATTLER_MODULE = """
import os, pathlib, sys
class VirtualPackage:
    detect = list
async def solve(channels, specs, virtual_packages):
    return specs
async def install(records, prefix, show_progress):
    name = "python3.14" if records[0].startswith("python 3.14") else "mock-gmm-est"
    pathlib.Path(prefix, "bin").mkdir()
    pathlib.Path(prefix, "bin", name).symlink_to(sys._base_executable)
    if "MOCK_CONDA_FAILURE" in os.environ:
        raise OSError("connection reset")
"""


def write_script(path, body):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/usr/bin/env bash\n{body}\n")
    path.chmod(0o755)


def publish_wheel(index_directory, name, version, requirements=(), files=None):
    """Add a wheel to a simple index. By default it holds one module, with `version`."""
    stem = f"{name.replace('-', '_')}-{version}"
    metadata = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
    metadata += [f"Requires-Dist: {requirement}" for requirement in requirements]
    files = dict(files or {f"{name.replace('-', '_')}.py": f"version = {version!r}"})
    files[f"{stem}.dist-info/METADATA"] = "\n".join(metadata)
    files[f"{stem}.dist-info/WHEEL"] = (
        "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any"
    )
    record_name = f"{stem}.dist-info/RECORD"
    files[record_name] = "".join(f"{file_name},,\n" for file_name in [*files, record_name])
    path = index_directory / name / f"{stem}-py3-none-any.whl"
    path.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path, "w") as wheel:
        for file_name, text in files.items():
            entry = zipfile.ZipInfo(file_name)
            entry.external_attr = 0o100755 << 16
            wheel.writestr(entry, text)
    digest = hashlib.sha256(path.read_bytes()).hexdigest()
    with open(path.parent / "index.html", "a") as page:
        page.write(f'<a href="{path.name}#sha256={digest}">{path.name}</a>\n')


@dataclass
class Recipe:
    directory: Path
    environment: dict[str, str]
    mock_programs: Path
    index_directory: Path
    requested_paths: list[str]

    def run_setup(self, *arguments, status=0, **variables):
        script = self.directory / "utils/setup.sh"
        environment = self.environment | variables
        return run_command(
            script, *arguments, status=status, cwd=self.directory, env=environment
        ).stderr

    def get_versions(self):
        """Import each installed stand-in, and return its version by module name."""
        modules = [path.stem for path in self.directory.glob(".venv/lib/*/site-packages/[a-z]*.py")]
        program = "import sys\nfor name in sys.argv[1:]: print(__import__(name).version)"
        output = run_command(self.directory / ".venv/bin/python", "-c", program, *modules).stdout
        return dict(zip(modules, output.split(), strict=True))


CPU_VERSIONS = {"torch": "2.0+cpu", "sympy": "1.0"}
CUDA_VERSIONS = {"torch": "2.0", "sympy": "1.0", "nvidia_cublas": "1.0"}


@pytest.fixture
def recipe(tmp_path):
    """A recipe directory with a stand-in project, on an x86_64 machine without GPU or Kaldi."""
    index_directory = tmp_path / "indexes/pypi"
    publish_wheel(index_directory, "uv", "99", files={"uv-99.data/scripts/uv": UV_SCRIPT})
    publish_wheel(index_directory, "py-rattler", "99", files={"rattler.py": RATTLER_MODULE})
    publish_wheel(index_directory, "torch", "2.0", ["sympy", "nvidia-cublas"])
    publish_wheel(tmp_path / "indexes/cpu", "torch", "2.0+cpu", ["sympy"])
    for name in ("sympy", "nvidia-cublas", "transformers", "ruff"):
        publish_wheel(index_directory, name, "1.0")

    directory = tmp_path / "my recipe"
    (directory / "utils").mkdir(parents=True)
    for name in ("utils/setup.sh", "utils/install_conda_packages.py", "path.sh", ".python-version"):
        shutil.copy(ROOT / name, directory / name)
    (directory / "utils/programs.txt").write_text("mock-gmm-est\n")
    (directory / "pyproject.toml").write_text(PROJECT)

    mock_programs = tmp_path / "bin"
    write_script(mock_programs / "uname", "echo Linux x86_64")
    write_script(mock_programs / "nvidia-smi", "exit 9")
    # Like pyenv's shim, this fails where .python-version names a version that it lacks.
    write_script(
        mock_programs / "python3", f'[[ ! -e .python-version ]] && exec "{sys.executable}" "$@"'
    )

    requested_paths = []

    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *arguments):
            requested_paths.append(self.path)

    handler = partial(Handler, directory=tmp_path / "indexes")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        environment = {
            "PATH": f"{mock_programs}:/usr/bin:/bin",
            "HOME": str(tmp_path),
            "PIP_CONFIG_FILE": os.devnull,
            "PIP_INDEX_URL": f"{url}/pypi",
            "UV_DEFAULT_INDEX": f"{url}/pypi",
            "PYHARDMINE_TORCH_CPU_INDEX": f"{url}/cpu",
        }
        try:
            run_command(
                find_uv_bin(), "lock", "--python", sys.executable, cwd=directory, env=environment
            )
            # Releases that are newer than the lock file must not be installed.
            publish_wheel(index_directory, "sympy", "1.1")
            publish_wheel(tmp_path / "indexes/cpu", "torch", "2.1+cpu", ["sympy"])
            requested_paths.clear()
            yield Recipe(directory, environment, mock_programs, index_directory, requested_paths)
        finally:
            server.shutdown()


def test_cpu_build_is_replaced_on_request_and_never_restored(recipe):
    recipe.run_setup()
    assert recipe.get_versions() == CPU_VERSIONS
    assert not any("nvidia" in path for path in recipe.requested_paths)
    recipe.run_setup("hf")
    assert recipe.get_versions() == CPU_VERSIONS | {"transformers": "1.0"}

    recipe.run_setup("--cuda")
    recipe.run_setup("lint")
    expected_versions = CUDA_VERSIONS | {"transformers": "1.0", "ruff": "1.0"}
    assert recipe.get_versions() == expected_versions
    recipe.requested_paths.clear()
    assert recipe.run_setup() + recipe.run_setup("hf", "--cuda") == ""
    assert recipe.requested_paths == []

    recipe.directory = recipe.directory.rename(recipe.directory.with_name("moved"))
    recipe.run_setup()
    assert recipe.get_versions() == expected_versions
    assert str(recipe.directory) in (recipe.directory / ".venv/bin/activate").read_text()


def test_unreachable_cpu_index_silently_falls_back_to_the_locked_build(recipe):
    with socket.socket() as refusing_socket:
        refusing_socket.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{refusing_socket.getsockname()[1]}"
        output = recipe.run_setup(PYHARDMINE_TORCH_CPU_INDEX=url)
    assert all(line.startswith("Installing") for line in output.splitlines())
    recipe.run_setup("hf")
    assert recipe.get_versions() == CUDA_VERSIONS | {"transformers": "1.0"}


def test_machine_with_a_gpu_gets_the_cuda_build(recipe):
    write_script(recipe.mock_programs / "nvidia-smi", "echo GPU 0")
    recipe.run_setup()
    assert recipe.get_versions() == CUDA_VERSIONS


def test_environment_of_the_previous_release_is_replaced(recipe):
    venv = recipe.directory / ".venv"
    write_script(venv / "bin/python3", "exit 1")
    (venv / "bin/python").symlink_to("python3")
    (venv / "lib/python3.11/site-packages").mkdir(parents=True)
    (venv / ".recipe").write_text("1 2\n")
    recipe.run_setup(PATH=f"{venv}/bin:{recipe.environment['PATH']}")
    assert [path.name for path in (venv / "lib").iterdir()] == ["python3.14"]
    assert recipe.get_versions() == CPU_VERSIONS


def test_interrupted_setup_recovers(recipe):
    assert "connection reset" in recipe.run_setup("hf", status=1, MOCK_CONDA_FAILURE="1")
    assert "Installing Kaldi" in recipe.run_setup()

    (module,) = recipe.directory.glob(".venv/lib/*/site-packages/sympy.py")
    recipe.run_setup("lint", status=1, MOCK_UV="killed", MOCK_DELETED_FILE=str(module))
    assert not module.exists()
    recipe.run_setup()
    assert recipe.get_versions() == CPU_VERSIONS | {"transformers": "1.0"}


def test_failed_request_leaves_the_environment_ready(recipe):
    recipe.run_setup()
    assert "no-such-extra" in recipe.run_setup("no-such-extra", status=1)
    assert "unknown argument '--gpu'" in recipe.run_setup("--gpu", status=2)

    # The index now serves other contents for a version whose hash is in the lock file.
    shutil.rmtree(recipe.index_directory / "ruff")
    publish_wheel(recipe.index_directory, "ruff", "1.0", files={"ruff.py": "version = 'other'"})
    shutil.rmtree(Path(recipe.environment["HOME"], ".cache/uv"))
    assert "hash mismatch" in recipe.run_setup("lint", status=1).lower()
    assert recipe.run_setup() == ""
    assert recipe.get_versions() == CPU_VERSIONS


def test_changed_lock_file_updates_the_environment(recipe):
    recipe.run_setup("hf")
    command = [find_uv_bin(), "lock", "--upgrade", "--refresh", "--python", sys.executable]
    run_command(*command, cwd=recipe.directory, env=recipe.environment)
    recipe.run_setup()
    assert recipe.get_versions() == CPU_VERSIONS | {"sympy": "1.1", "transformers": "1.0"}


@pytest.mark.parametrize(
    ("arguments", "variables"), [([], {"MOCK_UV": "no-python"}), (["--conda-python"], {})]
)
def test_python_is_installed_in_the_recipe_directory(recipe, arguments, variables):
    assert "Installing Python 3.14 from conda-forge" in recipe.run_setup(*arguments, **variables)
    interpreter = (recipe.directory / ".venv/bin/python").readlink()
    assert interpreter == recipe.directory / ".tools/python/bin/python3.14"
    assert "conda-forge" not in recipe.run_setup("hf")


def test_unusable_interpreter_is_reported(recipe):
    assert "false must be Python 3.10 or later" in recipe.run_setup(status=1, PYTHON="false")


def test_unsupported_platform_is_reported_first_and_gets_the_python_tools(recipe, tmp_path):
    write_script(recipe.mock_programs / "uname", "echo Linux aarch64")
    assert re.match("Error: .* Linux aarch64", recipe.run_setup("--require-kaldi", status=1))
    assert recipe.requested_paths == []

    assert re.match("Warning: .* Linux aarch64", recipe.run_setup())
    assert recipe.get_versions() == CPU_VERSIONS
    assert not (recipe.directory / ".kaldi").exists()

    write_script(tmp_path / "kaldi/src/gmmbin/mock-gmm-est", "true")
    assert recipe.run_setup("--require-kaldi", KALDI_ROOT=str(tmp_path / "kaldi")) == ""


def test_run_options_request_cuda_when_the_resolved_settings_use_a_gpu(tmp_path):
    write_script(tmp_path / "utils/setup.sh", 'echo "$@"')
    for name in ("utils/run_options.sh", "utils/parse_options.sh", "path.sh", "cmd.sh"):
        shutil.copy(ROOT / name, tmp_path / name)
    write_script(
        tmp_path / "run.sh", 'root=$PWD\n. "$root/utils/run_options.sh"\nenter_work_directory'
    )
    (tmp_path / "gpu.yaml").write_text("jobs: {gpu: true}\n")

    def get_setup_arguments(work_directory, *options):
        command = [tmp_path / "run.sh", "--work-dir", work_directory, *options]
        return run_command(*command, cwd=tmp_path).stdout.split()

    inputs = ["--labeled", ".", "--pool", "."]
    assert get_setup_arguments("plain", *inputs) == ["--require-kaldi"]
    assert get_setup_arguments("hf", *inputs, "--preset", "hf") == []
    assert "--cuda" in get_setup_arguments("set", *inputs, "--set", "jobs.gpu=true")
    assert "--cuda" in get_setup_arguments("config", *inputs, "--config", "gpu.yaml")
    assert "--cuda" in get_setup_arguments("config", "--stage", 3)


def test_lock_file_names_only_pypi():
    text = (ROOT / "uv.lock").read_text()
    sources = [package["source"] for package in tomllib.loads(text)["package"]]
    assert [source for source in sources if source != {"registry": "https://pypi.org/simple"}] == [
        {"editable": "."}
    ]
    assert set(re.findall(r"\w+://([^/]*)", text)) == {"pypi.org", "files.pythonhosted.org"}


def test_tools_exit_silently_with_the_cuda_build():
    pytest.importorskip("triton")
    program = "import triton; from pyhardmine.cli.main import main; main()"
    assert run_command(sys.executable, "-c", program, "--version").stderr == ""
