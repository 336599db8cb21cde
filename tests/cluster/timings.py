"""Time description the launchers add to a scheduler. Run it as tests/cluster/run.sh --time."""

import statistics
import subprocess
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
CANCEL_COMMANDS = {"queue": "qdel $JOB_ID.$SGE_TASK_ID", "slurm": "scancel $SLURM_JOB_ID"}
APPEND_TIMESTAMP = "date +%s.%N >>"
REPEAT_COUNT = 3


def measure_latencies(name, task_count, command):
    """Seconds from the launcher's start to its submitting, and from the last task to its exit."""
    with tempfile.TemporaryDirectory() as scratch:
        directory = Path(scratch)
        config = (ROOT / f"conf/{name}.conf").read_text()
        timestamped_command = f"command sh -c '{APPEND_TIMESTAMP}submitted; exec \"$@\"' sh "
        (directory / "conf").write_text(config.replace("\ncommand ", f"\n{timestamped_command}"))
        environment = subprocess.getoutput("export -p | grep -E 'SGE_ROOT|SLURM_CONF'")
        (directory / "path.sh").write_text(environment)
        launcher_command = [
            ROOT / f"utils/{name}.pl",
            "--config",
            "conf",
            f"INDEX=1:{task_count}",
            "INDEX.log",
        ]
        start = time.time()
        task = f"{APPEND_TIMESTAMP} ended ; {command}".split()
        subprocess.run([*launcher_command, *task], cwd=directory, capture_output=True, check=False)
        end = time.time()
        last = max(map(float, (directory / "ended").read_text().split()))
        return float((directory / "submitted").read_text()) - start, end - last


for name, cancel in CANCEL_COMMANDS.items():
    measurements = {
        "overhead of an array of 4": [
            sum(measure_latencies(name, 4, "true")) for _ in range(REPEAT_COUNT)
        ],
        "detecting exit 137": [
            measure_latencies(name, 1, "exit 137")[1] for _ in range(REPEAT_COUNT)
        ],
        "detecting a cancelled task": [
            measure_latencies(name, 1, f"{cancel} ; sleep 99")[1] for _ in range(REPEAT_COUNT)
        ],
    }
    for description, seconds in measurements.items():
        median = statistics.median(seconds)
        print(f"{name}.pl, {description}: median {median:.2f} s, worst {max(seconds):.2f} s")
