"""Exceptions that are reported to users without a traceback."""

from collections.abc import Sequence
from types import TracebackType

MAX_LISTED_ERRORS = 20


class UserError(Exception):
    """An error that the user can fix. The message says where, what, and what to do."""


class InsufficientJudgmentsError(UserError):
    """The detector's training data lacks either correct or incorrect examples."""


class AnnotationPending(Exception):  # noqa: N818
    """A batch must be answered before the run continues. The message has the instructions."""


def raise_errors(messages: Sequence[str]) -> None:
    """Raise one `UserError` that lists the first `MAX_LISTED_ERRORS` messages, if there are any."""
    if not messages:
        return
    lines = list(messages[:MAX_LISTED_ERRORS])
    if len(messages) > MAX_LISTED_ERRORS:
        lines.append(f"... and {len(messages) - MAX_LISTED_ERRORS} more.")
    raise UserError("\n".join(lines))


def format_error(error: UserError | OSError) -> str:
    """Return the error's message, which for a file error starts with the path."""
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}."
    return str(error)


def get_first_line(error: Exception) -> str:
    """Return the first line of a library's error message, without its final period."""
    return str(error).strip().partition("\n")[0].rstrip(".")


class ErrorCollector:
    """A reusable context manager that collects errors, so that one run reports them all.

    It suppresses and records a `UserError` or `OSError` raised in its block.
    """

    def __init__(self) -> None:
        self.messages: list[str] = []

    def add(self, message: str) -> None:
        """Record an error message."""
        self.messages.append(message)

    def raise_errors(self) -> None:
        """Raise one `UserError` with every recorded message, if there are any."""
        if self.messages:
            raise UserError("\n".join(self.messages))

    def __enter__(self) -> None:
        pass

    def __exit__(
        self,
        error_type: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> bool:
        if not isinstance(error, UserError | OSError):
            return False
        self.add(format_error(error))
        return True
