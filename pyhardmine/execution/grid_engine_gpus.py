"""GPUs on Grid Engine, which multiplies requests by the slot count and does not select devices."""

import os
import re
import sys
from collections.abc import Callable, Sequence
from itertools import pairwise
from shlex import quote

DEFAULT_RESOURCE = "gpu"
FRACTION_DENOMINATOR = 10**4

_GPU_REQUEST = re.compile(r"(?<![^,])(?P<name>n?gpus?|gpu_card)=(?P<count>\d+)(?![^,])", re.I)
# A site's own choice of devices stays, unlike one that `qsub -V` copied from the submitting shell.
_DEVICE_SELECTION = """\
if [[ ${variable} && ${{CUDA_VISIBLE_DEVICES:-{inherited}}} == {inherited} ]]; then
  export CUDA_VISIBLE_DEVICES=$(printf '%s\\n' ${variable} |
    sed -E 's/^[[:alpha:]_/-]+([0-9]+)$/\\1/' | paste -sd,)
fi"""


def _find_gpu_request(submit_command: Sequence[str]) -> tuple[int, re.Match[str]] | None:
    """Return the index of the argument that requests GPUs, and the request in it."""
    for index, (flag, value) in enumerate(pairwise(submit_command), 1):
        if flag == "-l" and (match := _GPU_REQUEST.search(value)):
            return index, match
    return None


def request_gpus_per_task(
    submit_command: Sequence[str], query_resources: Callable[[], str]
) -> list[str]:
    """Return a qsub command whose tasks get the stated number of GPUs, whatever their slots.

    Args:
        submit_command: May have `-pe NAME SLOTS` and `-l gpu=COUNT`.
        query_resources: Returns the output of `qconf -sc`, or raises `OSError`.
    """
    command = list(submit_command)
    request = _find_gpu_request(command)
    if request is None or "-pe" not in command:
        return command
    request_index, match = request
    slots_index = command.index("-pe") + 2
    slots = "".join(command[slots_index : slots_index + 1])
    gpu_count = int(match["count"])
    if not slots.isdecimal() or int(slots) <= 1 or gpu_count == 0:
        return command
    try:
        rows = [line.split() for line in query_resources().splitlines()]
    except OSError as error:
        sys.stderr.write(f"qconf -sc failed, so {match[0]} may count for each slot: {error}\n")
        return command
    # The columns are the name, shortcut, type, relation, requestability and consumability.
    per_slot_types = [row[2] for row in rows if match["name"] in row[:2] and row[5:6] == ["YES"]]
    if not per_slot_types:
        return command
    if per_slot_types[0] == "RSMAP":  # named devices, which cannot be divided
        sys.stderr.write(
            f"{match[0]} counts for each slot, so each task gets {gpu_count} of its {slots} slots. "
            f"Ask the cluster's administrator to make {match['name']} a JOB consumable.\n"
        )
        command[slots_index] = str(gpu_count)
        count_per_slot = 1.0
    else:
        # Rounding down keeps the total within the count.
        count_per_slot = gpu_count * FRACTION_DENOMINATOR // int(slots) / FRACTION_DENOMINATOR
    command[request_index] = _GPU_REQUEST.sub(
        rf"\g<name>={count_per_slot:g}", command[request_index], count=1
    )
    return command


def format_device_selection(submit_command: Sequence[str]) -> str:
    """Return shell code that limits CUDA to the granted devices, such as `1 2` or `gpu1 gpu2`."""
    request = _find_gpu_request(submit_command)
    resource = request[1]["name"] if request else DEFAULT_RESOURCE
    inherited_devices = os.environ.get("CUDA_VISIBLE_DEVICES", "")
    return _DEVICE_SELECTION.format(
        variable=f"SGE_HGR_{resource}", inherited=quote(inherited_devices)
    )
