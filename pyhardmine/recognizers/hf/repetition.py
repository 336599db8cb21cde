"""Detecting the repetition loops into which greedy decoding can fall."""

from collections.abc import Sequence

MIN_REPEAT_COUNT = 4
MIN_LOOP_TOKENS = 48
"""Speech can repeat a short word many times, so a loop must also have this many tokens."""


def find_loop_end(token_ids: Sequence[int]) -> int | None:
    """If `token_ids` ends in a loop, return the index at which its first repetition starts."""
    length = len(token_ids)
    for period in range(1, length // MIN_REPEAT_COUNT + 1):
        index = length
        while index > period and token_ids[index - 1] == token_ids[index - 1 - period]:
            index -= 1
        loop_length = length - index + period
        if loop_length >= max(MIN_LOOP_TOKENS, MIN_REPEAT_COUNT * period):
            return index
    return None
