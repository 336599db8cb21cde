"""Builders and assertions that several test modules share."""

import json
import random
import subprocess
import time
from pathlib import Path

import av
import numpy as np
import pytest
import soundfile

from pyhardmine.config.loading import parse_assignment, resolve_settings
from pyhardmine.data.hypotheses import Word
from pyhardmine.data.utterances import Utterance
from pyhardmine.recipes.demo import fetch_prompts

ROOT = Path(__file__).resolve().parent.parent


def run_command(*command, status=0, **options):
    """Run a program as a user would, and check its exit status."""
    program, *arguments = map(str, command)
    if (ROOT / program).is_file():
        program = ROOT / program
    result = subprocess.run(
        [program, *arguments], capture_output=True, encoding="utf-8", check=False, **options
    )
    assert result.returncode == status, result.stdout + result.stderr
    assert "Traceback" not in result.stderr
    return result


def wait_until(condition, timeout_seconds=60):
    """Poll a condition, and return whether it became true before the timeout."""
    deadline = time.monotonic() + timeout_seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.1)
    return True


def write_text(path, text):
    """Write exactly this text, in which ' / ' separates lines, and return the path."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes((text.replace(" / ", "\n") + "\n").encode())
    return path


def write_tables(directory, **tables):
    """Write one file for each keyword, where `wav_scp` means wav.scp."""
    for name, text in tables.items():
        write_text(directory / name.replace("_scp", ".scp"), text)
    return directory


def write_noise_audio(path, seconds=1.0, sample_rate=16000, channel_count=1, **options):
    """Write white noise, seeded by the file's name."""
    path.parent.mkdir(parents=True, exist_ok=True)
    generator = np.random.default_rng(list(path.name.encode()))
    samples = generator.uniform(-0.2, 0.2, (round(seconds * sample_rate), channel_count))
    soundfile.write(path, samples, sample_rate, **options)
    return path


def read_prompt(name):
    """Return the samples of one of the demo's prompts, which are real speech at 8 kHz."""
    return soundfile.read(fetch_prompts(ROOT / "downloads") / f"{name}.wav", dtype="float32")[0]


def encode_audio(path, samples, codec, sample_rate=8000, *, container=None, options=None):
    """Compress 8 kHz samples, of shape (frames,) or (frames, 2), with FFmpeg's encoder `codec`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    layout = "mono" if samples.ndim == 1 else "stereo"
    frame = av.AudioFrame.from_ndarray(samples.astype("f4").reshape(1, -1), "flt", layout)
    frame.sample_rate = 8000
    frame.pts = 0
    with av.open(path, "w", container, options) as output:
        stream = output.add_stream(codec, sample_rate, layout=layout, bit_rate=32000)
        output.mux(stream.encode(frame))
        output.mux(stream.encode(None))
    return path


def make_settings(*assignments):
    """Return the default settings with these `NAME=VALUE` assignments."""
    return resolve_settings(map(parse_assignment, assignments))


def make_utterance(utterance_id, seconds, speaker="s", source="none.wav"):
    return Utterance(utterance_id, speaker, utterance_id, str(source), duration=seconds)


def make_words(text, score=0.9):
    """Return consecutive words of 0.3 s each."""
    return [Word(word, 0.3 * index, 0.3, score) for index, word in enumerate(text.split())]


def make_overconfident_hypotheses(seed, count=400):
    """Return utterances, references, and hypotheses with informative but inflated scores."""
    generator = random.Random(seed)
    utterances = {}
    references = {}
    hypotheses = {}
    for number in range(count):
        utterance_id = f"u{number}"
        accuracy = generator.random()
        reference = [f"w{index:02d}" for index in range(12)]
        probabilities = [min(1, max(0, generator.gauss(accuracy, 0.15))) for _ in reference]
        utterances[utterance_id] = make_utterance(utterance_id, 4.0)
        references[utterance_id] = reference
        hypotheses[utterance_id] = []
        for index, probability in enumerate(probabilities):
            text = reference[index] if generator.random() < probability else "bad"
            hypotheses[utterance_id].append(Word(text, 0.3 * index, 0.3, 0.6 + 0.4 * probability))
    return utterances, references, hypotheses


def read_tree(directory):
    """Return the content of every file under a directory, by path."""
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def read_results(work_directory):
    return json.loads((work_directory / "exp/report/results.json").read_text())


def check_results(work_directory):
    """Check a run's results against Kaldi's scorer and its budget, and return them."""
    results = read_results(work_directory)
    for system in results["systems"].values():
        tables = [f"ark:{results['ref']}", f"ark:{system['hyp']}"]
        output = run_command("compute-wer", "--print-args=false", *tables, cwd=work_directory)
        assert float(output.stdout.split()[1]) == pytest.approx(system["wer"], abs=0.006)
        assert (work_directory / system["model"] / "model.json").is_file()
        assert system["cpu_seconds"] > 0
    assert 0 < results["paid"]["hours"] <= results["paid"]["budget_hours"]
    return results


def make_tiny_options(input_directory):
    """Return run.sh's options for preset tiny, on the four sets and the text in a directory."""
    options = ["--lm-text", input_directory / "lm.txt", "--preset", "tiny"]
    for name in ("labeled", "pool", "dev", "test"):
        options += [f"--{name}", input_directory / name]
    return options
