"""Back-off n-gram language models in the ARPA format."""

import math
import re
from collections.abc import Iterator
from pathlib import Path

from pyhardmine.common.errors import UserError
from pyhardmine.common.files import read_lines

# A plain tuple, because a model has millions and named tuples are slower to construct.
type ArpaNgram = tuple[float, str, str]
"""The log10 probability, the space-separated words, and the back-off weight as text, or ""."""

type ArpaModel = list[list[ArpaNgram]]
"""The n-grams of each order, unigrams first."""

MAX_ORDER = 9
MIN_LOG_PROBABILITY = -99.0
"""The conventional log10 probability of an event that never occurs."""

_MAX_LOG_PROBABILITY = 0.001  # zero, with a tolerance for rounding
_FIELD = re.compile(r"\S+", re.ASCII)  # any other space, such as a no-break one, is part of a word
_SECTION_HEADER = re.compile(r"\\([1-9])-grams:")


def _parse_ngram(fields: list[str], order: int) -> ArpaNgram:
    """Parse the fields of one n-gram line, or raise ValueError."""
    if len(fields) == order + 1:
        backoff = ""
    elif len(fields) == order + 2:
        backoff = fields[-1]
        if not math.isfinite(float(backoff)):
            backoff = ""
    else:
        raise ValueError
    log_probability = max(float(fields[0]), MIN_LOG_PROBABILITY)
    if not log_probability <= _MAX_LOG_PROBABILITY:  # negated, so that NaN fails too
        raise ValueError
    return log_probability, " ".join(fields[1 : order + 1]), backoff


def _validate_sentence_markers(model: ArpaModel, path: Path) -> None:
    vocabulary = {word.lower() for _, word, _ in model[0]}
    if "<s>" not in vocabulary or "</s>" not in vocabulary:
        raise UserError(f"{path} lacks <s> or </s> among its unigrams. Add both.")


def read_arpa(path: Path) -> ArpaModel:
    """Read an ARPA file, which may be gzipped. The counts in its header are ignored.

    Raises:
        UserError: The file is malformed or truncated.
    """
    model: ArpaModel = []
    for line_number, line in read_lines(path):
        fields = line.split() if line.isascii() else _FIELD.findall(line)
        if len(fields) == 1:
            keyword = fields[0].lower()
            if keyword == "\\end\\" and model:
                _validate_sentence_markers(model, path)
                return model
            header = _SECTION_HEADER.fullmatch(keyword)
            if header:
                expected_order = len(model) + 1
                if int(header[1]) != expected_order:
                    raise UserError(
                        f"{path}:{line_number}: expected the {expected_order}-grams here."
                    )
                model.append([])
                continue
        if not fields or not model:
            continue
        try:
            model[-1].append(_parse_ngram(fields, len(model)))
        except ValueError:
            raise UserError(
                f"{path}:{line_number}: expected a log probability, a {len(model)}-gram and an "
                f"optional back-off weight. Orders up to {MAX_ORDER} are supported."
            ) from None
    if model:
        raise UserError(f"{path} ends before \\end\\, so it is truncated. Use the complete file.")
    raise UserError(
        f"{path} has no \\1-grams: line, so it is not an ARPA model. Pass text with --lm-text."
    )


def format_arpa_lines(model: ArpaModel) -> Iterator[str]:
    """Yield the lines of the model's ARPA file, without trailing newlines."""
    yield "\\data\\"
    for order, ngrams in enumerate(model, 1):
        yield f"ngram {order}={len(ngrams)}"
    for order, ngrams in enumerate(model, 1):
        yield f"\n\\{order}-grams:"
        for log_probability, words, backoff in ngrams:
            yield f"{log_probability:.6f}\t{words}\t{backoff}".rstrip()
    yield "\n\\end\\"
