"""Kaldi's launcher command line, which run.pl, queue.pl and slurm.pl share.

This avoids `re` and `dataclasses`, whose import would be much of a launcher's start-up time.
"""

# The number of values that a scheduler flag takes. Any other option takes one.
FLAG_VALUE_COUNTS = {"-V": 0, "-pe": 2}


def quote_argument(argument: str) -> str:
    """Quote as Kaldi does: a word without spaces stays shell syntax, so that | and > work."""
    if argument.split() == [argument]:
        return argument
    if '"' in argument:
        return f"'{argument}'"
    return f'"{argument}"'


def _parse_array(argument: str) -> tuple[str, range] | None:
    """Parse NAME=FIRST:LAST or NAME=NUMBER into the name and the task numbers."""
    name, _, range_text = argument.partition("=")
    bounds = range_text.split(":", 1)
    is_identifier = name.replace("_", "a").isalnum()
    if not is_identifier or not all(bound.isdecimal() for bound in bounds):
        return None
    first_number = int(bounds[0])
    last_number = int(bounds[-1])
    if len(bounds) == 2 and not 1 <= first_number <= last_number:
        raise ValueError(f"bad range {argument}: expected 1 <= FIRST <= LAST")
    return name, range(first_number, last_number + 1)


class LaunchRequest:
    """A parsed `[OPTION...] [NAME=FIRST:LAST] [OPTION...] LOG COMMAND...`.

    Attributes:
        options: Options with two dashes; `--num-threads 4` is `{"num_threads": "4"}`.
        scheduler_flags: Options with one dash, which a scheduler receives unchanged.
        array_name: The placeholder for the task number, or "" for a single task.
        task_numbers: The number of each task.
        log_template: The log file, with the placeholder in its name.

    Raises:
        ValueError: The arguments are malformed.
    """

    def __init__(self, arguments: list[str]) -> None:
        self.options: dict[str, str] = {}
        self.scheduler_flags: list[str] = []
        self.array_name = ""
        self.task_numbers = range(1)
        remaining = list(arguments)
        while len(remaining) > 1:
            if array := _parse_array(remaining[0]):
                self.array_name, self.task_numbers = array
                del remaining[0]
            elif remaining[0].startswith("-"):
                option_length = 1 + FLAG_VALUE_COUNTS.get(remaining[0], 1)
                self._add_option(remaining[0], remaining[1:option_length])
                del remaining[:option_length]
            else:
                break
        if len(remaining) < 2:
            raise ValueError("expected a log file and a command")
        self.log_template = remaining[0]
        self._command_template = " ".join(map(quote_argument, remaining[1:]))
        if len(self.task_numbers) > 1 and self.array_name not in self.log_template:
            raise ValueError(f"the log name {self.log_template} must contain {self.array_name}")

    def _add_option(self, option: str, values: list[str]) -> None:
        if option in ("--max-jobs-run", "-tc"):
            limit = values[0]
            if not limit.isdecimal() or int(limit) < 1:
                raise ValueError(f"{option} needs a positive number, not '{limit}'")
            earlier_limit = self.options.get("max_jobs_run", limit)
            self.options["max_jobs_run"] = min(limit, earlier_limit, key=int)
        elif option.startswith("--"):
            self.options[option[2:].replace("-", "_")] = values[0]
        else:
            self.scheduler_flags += [option, *values]

    def _substitute_number(self, template: str, task_number: int) -> str:
        if not self.array_name:
            return template
        return template.replace(self.array_name, str(task_number))

    def get_log_path(self, task_number: int) -> str:
        """Return the log file of one task."""
        return self._substitute_number(self.log_template, task_number)

    def get_command(self, task_number: int) -> str:
        """Return the shell command of one task."""
        return self._substitute_number(self._command_template, task_number)
