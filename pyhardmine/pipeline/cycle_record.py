"""The stored description of one acquisition cycle: one purchase, and the retraining after it."""

from typing import TYPE_CHECKING, Literal

import msgspec

if TYPE_CHECKING:
    from pyhardmine.annotation.ledger import Ledger


class CycleRecord(msgspec.Struct, frozen=True, kw_only=True):
    """What was fixed when a cycle started. The defaults describe a run's first cycle.

    Attributes:
        earlier_directories: Those of the earlier cycles, oldest first, relative to this one's.
        earlier_batches: The id of the first clip of each batch that was sent before this cycle.
            Unlike a batch's name, it does not recur in another ledger.
        added_pool_count: How many pools have been added to the first one, with this cycle's.
        added_pool: The path that this cycle added, if any.
        base_key: The cache key of the self-trained model that the earlier cycles built on.
    """

    format: Literal[1] = 1
    earlier_directories: tuple[str, ...] = ()
    earlier_batches: tuple[str, ...] = ()
    added_pool_count: int = 0
    added_pool: str | None = None
    base_key: str = ""

    @property
    def number(self) -> int:
        """Counted from 1."""
        return len(self.earlier_directories) + 1

    def find_earlier_batches(self, ledger: Ledger) -> list[str]:
        """Return the names of the earlier cycles' batches in a ledger."""
        batches = ledger.read_batches() if self.earlier_batches else []
        return [batch.name for batch in batches if batch.clips[0].id in self.earlier_batches]


FIRST_CYCLE = CycleRecord()


def identify_batches(ledger: Ledger) -> tuple[str, ...]:
    """Return the `earlier_batches` of a cycle that starts now."""
    return tuple(batch.clips[0].id for batch in ledger.read_batches())
