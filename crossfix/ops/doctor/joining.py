"""Checking that the anchors give each packet the same counter."""

from collections import Counter
from collections.abc import Iterator

from crossfix.ops.doctor.verdicts import Verdict

#: A few reports can be out of step for a moment, as when a tag restarts.
MIN_STRAY_REPORTS = 4


def check_counters(strays: Counter[str]) -> Iterator[Verdict]:
    """Name the anchors whose counter is their own, given how many of each one's reports show it."""
    for name, reports in sorted(strays.items()):
        if reports >= MIN_STRAY_REPORTS:
            yield Verdict(
                f"anchor {name}",
                "does not share the others' packet counter (sequence): at the same moment it gives another count",
                "check that its clock is right and its reports are not delayed, since they are joined by time. A "
                "trained model leaves it out live; with Silicon Labs, use a mode other than CONN.",
            )
