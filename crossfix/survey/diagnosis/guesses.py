"""Guesses at mistakes that concern several anchors: a wrong convention, swapped ids, or a wrong reading of angles."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from itertools import combinations, product

import numpy as np

from crossfix.shared.site import Site
from crossfix.survey.checks import faults
from crossfix.survey.checks.naming import likeliest_partner
from crossfix.survey.checks.review import PARTNERS
from crossfix.survey.diagnosis.agreement import View
from crossfix.survey.diagnosis.findings import Finding, listed
from crossfix.survey.diagnosis.mistakes import CALIBRATE, Mistake
from crossfix.survey.diagnosis.traffic import Changes, Traffic
from crossfix.survey.edits import other_angle_reading

#: Prior odds against a site file that is right, as in `mistakes.py`.
_ODDS = {"mirror": 0.3, "convention": 0.01, "swap": 0.01, "reading": 0.5}
_QUARTER_TURNS_DEG = (90, 180, -90)
#: Swaps are tried among this many of the anchors that agree least, and between each and the best of its neighbours.
_SUSPECTS = 4
#: A swap of ids exchanges whole poses. Positions alone can also be typed in each other's place.
SWAPPED_KEYS = {"ids": faults.SWAPPED_KEYS, "positions": ("position_m",)}


@dataclass(frozen=True)
class Hypothesis:
    """Findings that stand or fall together, and their prior odds."""

    findings: list[Finding]
    odds: float

    def changes(self, site: Site) -> Changes:
        """Return all of its mends."""
        return {site.anchor_index[name]: keys for finding in self.findings for name, keys in finding.mend.items()}


def conventions(site: Site, anchors: Collection[int]) -> Iterator[Hypothesis]:
    """Guess at one mistake in all these anchors, which leaves none that is right to judge the others by."""
    boards = [site.anchors[anchor] for anchor in anchors]
    yield Hypothesis([Mistake(mirrored=True).finding(board) for board in boards], _ODDS["mirror"])
    for mirrored, angle_deg, key in product((False, True), _QUARTER_TURNS_DEG, ("turn_deg", "roll_deg")):
        mistake = Mistake(mirrored=mirrored, **{key: angle_deg})  # type: ignore[arg-type]
        yield Hypothesis([mistake.finding(board) for board in boards], _ODDS["convention"])
    for turn_deg in (0, *_QUARTER_TURNS_DEG) if all(board.pitch_deg for board in boards) else ():
        upside_down = [Mistake(turn_deg, pitch_deg=-2 * board.pitch_deg).finding(board) for board in boards]
        yield Hypothesis(upside_down, _ODDS["convention"])


def angle_readings(traffic: Traffic) -> Iterator[Hypothesis]:
    """Guess that the anchors' two angles are per-axis where they were read as spherical, or the reverse."""
    changes = other_angle_reading(traffic.site, traffic.joined.reports)
    for reading in sorted({keys["angles"] for keys in changes.values()}):
        mend = {traffic.site.anchor_ids[anchor]: keys for anchor, keys in changes.items() if keys["angles"] == reading}
        message = f'the angles of {listed("anchor", mend)} are misread: they fit calibration.angles = "{reading}"'
        yield Hypothesis([Finding("bearings", message, CALIBRATE, mend)], _ODDS["reading"])


def swaps(site: Site, views: Mapping[int, View], suspects: list[int], settled: Collection[int]) -> Iterator[Hypothesis]:
    """Guess at pairs of anchors that are in each other's place. `suspects` start with the one that agrees least."""
    pairs = {frozenset(pair) for pair in combinations(suspects[:_SUSPECTS], 2)}
    for anchor in suspects[: 2 * _SUSPECTS]:
        view = views[anchor]
        middle_m = np.median(view.seen.position_m, axis=0)
        nearest = np.linalg.norm(site.positions_m - middle_m, axis=1).argsort()[:PARTNERS].tolist()
        candidates = [anchor, *(other for other in nearest if other not in settled)]
        if (best := likeliest_partner(view.seen, view.weight, candidates)) != anchor:
            pairs.add(frozenset((anchor, best)))
    for pair in sorted(map(sorted, pairs)):
        first, second = (site.anchors[anchor] for anchor in pair)
        for what, keys in SWAPPED_KEYS.items():
            if what == "ids" or not np.allclose(*site.rotations[pair]):
                mend = {
                    one.id: other.model_dump(include=set(keys)) for one, other in ((first, second), (second, first))
                }
                message = f"anchors {first.id!r} and {second.id!r} have their {what} swapped"
                yield Hypothesis([Finding("bearings", message, CALIBRATE, mend)], _ODDS["swap"])
