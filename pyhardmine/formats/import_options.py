"""What a user can say about how a corpus is laid out."""

import re
import shlex
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from pyhardmine.common.errors import UserError
from pyhardmine.config.settings import InputSettings
from pyhardmine.data.sources import parse_source
from pyhardmine.data.utterances import Utterance, Utterances


@dataclass(frozen=True, kw_only=True)
class ImportOptions:
    """The settings of the same names in the section `inputs` of conf/default.yaml."""

    tiers: str | None = None
    transcript_suffix: str | None = None
    speaker_pattern: str | None = None
    replace_path: str | None = None
    allow_commands: bool = False

    def __post_init__(self) -> None:
        if self.replace_path is not None and "=" not in self.replace_path.lstrip("="):
            raise UserError(
                f"--replace-path {self.replace_path}: expected OLD=NEW, two directories."
            )
        try:
            re.compile(self.speaker_pattern or "")
        except re.PatternError as error:
            raise UserError(
                f"--speaker-pattern {self.speaker_pattern!r} is not a regular expression: {error}."
            ) from None

    @staticmethod
    def from_settings(inputs: InputSettings) -> ImportOptions:
        """Return the options of a run."""
        return ImportOptions(
            tiers=inputs.tiers,
            transcript_suffix=inputs.transcript_suffix,
            speaker_pattern=inputs.speaker_pattern,
            replace_path=inputs.replace_path,
            allow_commands=inputs.allow_commands,
        )

    def relocate_source(self, source: str) -> str:
        """Apply `replace_path` to a path, or to each path in a command."""
        if self.replace_path is None:
            return source
        old, _, new = self.replace_path.partition("=")
        old_pattern = re.sub(r"\\\\|/", lambda _: r"[/\\]", re.escape(old.rstrip("/\\")))
        new_directory = str(Path(new).expanduser().absolute())
        if not source.endswith("|"):
            match = re.match(rf"{old_pattern}(?=[/\\])", source)
            return new_directory + source[match.end() :].replace("\\", "/") if match else source
        return re.sub(
            rf"""(?<![^\s='"])(['"]?){old_pattern}(?=/)""",
            lambda match: shlex.quote(new_directory) + match[1],
            source,
        )

    def assign_speakers(self, utterances: Utterances) -> dict[str, Utterance]:
        """Apply `speaker_pattern`: its first group, or else all of its match, is the speaker.

        It is searched in each audio file's name or, if it has a slash, in its whole path.
        """
        if self.speaker_pattern is None:
            return dict(utterances)
        pattern = re.compile(self.speaker_pattern)
        assigned = {}
        for utterance_id, utterance in utterances.items():
            path = parse_source(utterance.source).path
            name = utterance.recording if path is None else path.stem
            if path is not None and "/" in self.speaker_pattern:
                name = str(path)
            match = pattern.search(name)
            speaker = match and match[min(1, pattern.groups)]
            if not speaker or not speaker.strip():
                raise UserError(
                    f"--speaker-pattern {self.speaker_pattern!r} finds no speaker in {name}. "
                    "Correct the pattern, or rename the file."
                )
            assigned[utterance_id] = replace(utterance, speaker="_".join(speaker.split()))
        return assigned


DEFAULT_OPTIONS = ImportOptions()
