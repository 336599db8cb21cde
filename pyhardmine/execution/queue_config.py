"""Kaldi's queue.conf grammar, which maps launcher options to a scheduler's flags."""

import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

_CONFIG_LINE = re.compile(
    r"command\s+(?P<command>.+)"
    r"|(?P<keyword>option|default)\s+(?P<name>[^\s=]+)=(?P<value>\S+)\s*(?P<flags>.*)"
)


@dataclass
class _QueueConfig:
    command: str = ""
    defaults: dict[str, str] = field(default_factory=dict)
    flags: dict[tuple[str, str], str] = field(default_factory=dict)  # by option name and value


def _read_queue_config(path: Path) -> _QueueConfig:
    config = _QueueConfig()
    for line_number, raw_line in enumerate(path.read_text("utf-8-sig").splitlines(), 1):
        line = raw_line.partition("#")[0].strip()
        if not line:
            continue
        match = _CONFIG_LINE.fullmatch(line)
        if match is None:
            raise ValueError(
                f"{path}:{line_number}: expected 'command TEXT', 'option NAME=VALUE [TEXT]' "
                "or 'default NAME=VALUE'"
            )
        if match["command"]:
            config.command = match["command"]
        elif match["keyword"] == "option":
            config.flags[match["name"], match["value"]] = match["flags"]
        else:
            config.defaults[match["name"]] = match["value"]
    if not config.command:
        raise ValueError(f"{path} has no 'command' line")
    return config


def build_submit_command(config_path: Path, options: Mapping[str, str]) -> list[str]:
    """Return the submit command, with the flags that the config file gives these options.

    Raises:
        ValueError: The file is malformed, or does not describe one of the options.
    """
    config = _read_queue_config(config_path)
    command = shlex.split(config.command)
    for name, value in sorted({**config.defaults, **options}.items()):
        flags = config.flags.get((name, value), config.flags.get((name, "*")))
        if flags is None:
            option = name.replace("_", "-")
            raise ValueError(
                f"{config_path} does not describe --{option} {value}: add 'option {name}=*'"
            )
        command += [flag.replace("$0", value) for flag in shlex.split(flags)]
    return command
