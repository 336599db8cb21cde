"""The three findings of the self-training paper, tested on a run with paired intervals."""

from dataclasses import dataclass
from typing import Literal

import msgspec

from pyhardmine.scoring.intervals import (
    ALL_WORDS,
    BootstrapValues,
    Comparison,
    Estimate,
    compute_estimate,
)

FINDING_COUNT = 3
EQUAL_RECOVERY_POINTS = 10
"""Two conditions count as equally good if their recoveries differ by less than this."""

type FindingVerdict = Literal["holds", "does not hold", "unclear", "undefined"]


class Finding(msgspec.Struct, frozen=True):
    """One of the paper's claims, and whether this run supports it.

    Attributes:
        claim: In one sentence.
        measure: The statistic that tests it, with its threshold.
        paper_value: That statistic in the paper.
        estimate: That statistic in this run. None if a WER gap that it divides by is not
            significantly above zero.
        verdict: `unclear` if the interval spans the threshold.
    """

    claim: str
    measure: str
    paper_value: str = msgspec.field(name="paper")
    estimate: Estimate | None = msgspec.field(name="here")
    verdict: FindingVerdict


@dataclass(frozen=True, kw_only=True)
class _Claim:
    """A claim that holds if its statistic is significantly above `threshold`."""

    text: str
    measure: str
    paper_value: str
    threshold: int

    def evaluate(self, values: BootstrapValues | None) -> Finding:
        if values is None:
            return Finding(self.text, self.measure, self.paper_value, None, "undefined")
        estimate = compute_estimate(values)
        lower, upper = estimate.interval
        verdict: FindingVerdict = "unclear"
        if lower > self.threshold:
            verdict = "holds"
        elif upper < self.threshold:
            verdict = "does not hold"
        return Finding(self.text, self.measure, self.paper_value, estimate, verdict)


_SMALL_DICTIONARY_CLAIM = _Claim(
    text="The small dictionary self-trains as well as the large one",
    measure=f"recovery, small minus large; holds above −{EQUAL_RECOVERY_POINTS}",
    paper_value="41 − 42 = −1",
    threshold=-EQUAL_RECOVERY_POINTS,
)
_EXPANSION_CLAIM = _Claim(
    text="Adding words at decoding time recovers most of the loss",
    measure="% of the small dictionary's loss; holds above 50",
    paper_value="1.2 of 2.0 = 60",
    threshold=50,
)
_POOL_WORDS_CLAIM = _Claim(
    text="Words only in the pool gain most",
    measure="recovery, unlabeled minus labeled words; holds above 0",
    paper_value="63, against 42 overall",
    threshold=0,
)


def evaluate_findings(comparison: Comparison, *, restarted_from_seed: bool) -> list[Finding]:
    """Test the findings for which the comparison has the systems.

    Args:
        comparison: The run's systems, with the word categories as word groups.
        restarted_from_seed: Whether self-training started from the seed with both dictionaries.
            Otherwise the two dictionaries cannot be compared.
    """

    def compute_recovery(word_group: str = ALL_WORDS) -> BootstrapValues | None:
        return comparison.compute_recovery_rates("seed", "self_trained", "supervised", word_group)

    findings = []
    if restarted_from_seed and "supervised_small" in comparison.system_names:
        small_recovery = comparison.compute_recovery_rates(
            "seed_small", "expanded_small", "supervised_small"
        )
        difference = _subtract_rates(small_recovery, compute_recovery())
        findings.append(_SMALL_DICTIONARY_CLAIM.evaluate(difference))
    if restarted_from_seed and "expanded_small" in comparison.system_names:
        recovery = comparison.compute_recovery_rates("expanded_small", "expanded", "self_trained")
        findings.append(_EXPANSION_CLAIM.evaluate(recovery))
    if "supervised" in comparison.system_names:
        difference = _subtract_rates(compute_recovery("unlabeled"), compute_recovery("labeled"))
        findings.append(_POOL_WORDS_CLAIM.evaluate(difference))
    return findings


def _subtract_rates(
    first: BootstrapValues | None, second: BootstrapValues | None
) -> BootstrapValues | None:
    if first is None or second is None:
        return None
    return first - second
