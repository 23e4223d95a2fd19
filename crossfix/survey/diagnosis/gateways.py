"""What goes wrong with receivers that give only levels: their units, their pace and their places."""

from collections.abc import Collection, Iterator
from heapq import nlargest
from typing import NamedTuple

import numpy as np

from crossfix.joining.levels import HELD_S
from crossfix.locating.likelihood.engine import LikelihoodEngine
from crossfix.radio.levels import USUAL_LEVEL_DBM
from crossfix.radio.propagation import effective_loss_db, spreading_db
from crossfix.shared.columns import factorize
from crossfix.shared.reports import Joined, Reports
from crossfix.shared.reports.correction import calibrated
from crossfix.shared.reports.reports import LEVELS_DBM
from crossfix.shared.site import Site
from crossfix.survey.diagnosis.findings import Finding, listed
from crossfix.survey.folds import some_of
from crossfix.survey.points import squares

#: Real levels fade from packet to packet, so this many are never all the same.
STUCK_ROWS = 200
#: A gateway rests if it has this many long pauses, alike to within this share, between levels over `USUAL_LEVEL_DBM`
#: less this margin. Before a pause that is due to a tag's leaving, the levels are weak.
MIN_PAUSES, PAUSES_ALIKE, STRONG_DB = 3, 0.25, 15.0
#: A gateway's place is judged on at most this many fixes, from at least this many squares of this side. The fixes in
#: one square share their errors, and count as one.
MAX_FIXES, MIN_SQUARES, SQUARE_M = 120, 8, 2.5
#: It is sought on a grid of this step, this far around the places that it hears best.
STEP_M, REACH_M = 1.5, 12.0
#: It is named if a place this far from the site file's is likelier by this much, in the logarithm.
FAR_M, MIN_GAIN = 5.0, 5.0
#: The pattern of its antenna never averages out. It can make a wrong place's squared errors smaller by this factor.
PATTERN_FACTOR = 1.3
#: A suspect is tried in exchange with this many others, those whose places fit it best.
MAX_PARTNERS = 8
#: No place explains a gateway's levels better than this, since shadows remain.
LEAST_ERROR_DB = 2.5


def odd_levels(site: Site, reports: Reports) -> Iterator[Finding]:
    """Name the gateways whose levels, as they were reported, are not in dBm or never change."""
    by_fault: dict[tuple[str, str], list[str]] = {}
    for anchor in np.unique(reports.anchor).tolist():
        level_dbm = reports.rssi_dbm[reports.anchor == anchor]
        if (usual_dbm := np.median(level_dbm)) >= LEVELS_DBM[1]:
            fault = "are not negative", "give rssi_dbm in dBm, with its minus sign, and no row for a tag not heard."
        elif usual_dbm <= LEVELS_DBM[0]:
            fault = "are below -127", "give rssi_dbm in dBm, not tenths of it, and no row for a tag not heard."
        elif len(level_dbm) >= STUCK_ROWS and np.ptp(level_dbm) == 0:
            fault = "never change", "check that this is the level received, and not the tag's power at 1 m."
        else:
            continue
        by_fault.setdefault(fault, []).append(site.anchor_ids[anchor])
    for (what, advice), names in by_fault.items():
        yield Finding("levels", f"those of {listed('gateway', names)} {what}", advice)


def resting_gateways(site: Site, reports: Reports) -> Iterator[Finding]:
    """Name the gateways that, time and again, say nothing of a near tag for longer than a level is held."""
    tag = factorize(reports.tag)[1]
    order = np.lexsort((reports.time_s, tag, reports.anchor))
    reports, tag = reports[order], tag[order]
    strong, pause_s = reports.rssi_dbm > USUAL_LEVEL_DBM - STRONG_DB, np.diff(reports.time_s)
    moved = np.abs(np.diff(reports.truth_m, axis=0)).max(axis=1) > 0  # As between the points of a survey.
    counted = (np.diff(tag) == 0) & (np.diff(reports.anchor) == 0) & strong[1:] & strong[:-1] & ~moved
    resting = {}
    for anchor in np.unique(reports.anchor[1:][counted & (pause_s > HELD_S[1])]).tolist():
        own_s = pause_s[counted & (reports.anchor[1:] == anchor)]
        usual_s = np.median(own_s[own_s > HELD_S[1]])
        alike_s = own_s[np.abs(own_s - usual_s) < PAUSES_ALIKE * usual_s]
        if len(alike_s) >= MIN_PAUSES and alike_s.sum() > own_s.sum() / 2:
            resting[site.anchor_ids[anchor]] = usual_s
    if resting:
        yield Finding(
            "pace",
            f"at {listed('gateway', resting)}, reports of a near tag pause for {np.median([*resting.values()]):.0f} s "
            f"at a time, and a level counts for only {HELD_S[1]:.0f} s",
            "have gateways scan without rest (docs/guides/gateways.md), and tags send every few seconds.",
        )


class _Verdict(NamedTuple):
    """By how much other places explain a gateway's levels better than the site file's, in log-likelihood."""

    gain: float
    best_m: np.ndarray  # (xyz,)
    #: By the index of each other gateway that it might be swapped with.
    gains_at: dict[int, float]


_UNJUDGED = _Verdict(0, np.zeros(3), {})


class GatewayPlaces:
    """Sets each gateway's levels against ground truth, or else against where the other gateways put the tag."""

    def __init__(self, site: Site, joined: Joined) -> None:
        """The fixes are uncalibrated."""
        self._site, self._engine = site, LikelihoodEngine(site.changed(prior=None))
        self._joined = calibrated(site, joined.where(joined.reports.is_level & site.surveyed[joined.reports.anchor]))
        self._gateways: list[int] = np.unique(self._joined.reports.anchor).tolist()
        self._verdicts = {anchor: self._judge(anchor, ()) for anchor in self._gateways}
        #: How many gateways have heard tags in enough places.
        self.judged = sum(verdict is not _UNJUDGED for verdict in self._verdicts.values())

    def findings(self) -> Iterator[Finding]:
        """Name the worst, and judge the other suspects again without it, since it may be what misled them."""
        ids, named, verdicts = self._site.anchor_ids, list[int](), self._verdicts
        while verdicts := {anchor: each for anchor, each in verdicts.items() if each.gain >= MIN_GAIN}:
            if swaps := [swap for anchor, each in verdicts.items() for swap in self._swaps(anchor, each, named)]:
                _, anchor, other = max(swaps)
                named += [anchor, other]
                message = f"{listed('gateway', sorted([ids[anchor], ids[other]]))} seem to be swapped"
                yield Finding("positions", f"{message}: each hears what the other should", "exchange their ids.")
            else:
                named.append(anchor := max(verdicts, key=lambda each: verdicts[each].gain))
                best_m, building = verdicts[anchor].best_m, self._site.building
                floor = building.floor_names[building.floor_at(best_m[None])[0]]
                place = f"x {best_m[0]:.0f}, y {best_m[1]:.0f}" + f" on {floor}" * bool(floor)
                message = f"its levels fit a place near {place} far better than the site file's"
                yield Finding(f"anchor {ids[anchor]}", message, "check where it hangs, and correct its position_m.")
            verdicts = {each: self._judge(each, named) for each in verdicts if each not in named}

    def _swaps(self, anchor: int, verdict: _Verdict, named: list[int]) -> Iterator[tuple[float, int, int]]:
        """Yield the gain and the pair, for each gateway that fits this one's place while this one fits its place."""
        for other in nlargest(MAX_PARTNERS, verdict.gains_at.keys() - named, verdict.gains_at.__getitem__):
            own, its = self._judge(anchor, [*named, other]), self._judge(other, [*named, anchor])
            gains = own.gains_at.get(other, 0), its.gains_at.get(anchor, 0)
            if min(gains) > 0 and sum(gains) > MIN_GAIN:
                yield sum(gains), anchor, other

    def _judge(self, anchor: int, left_out: Collection[int]) -> _Verdict:
        site = self._site
        place_m, level_db = self._places(anchor, left_out)
        if len(place_m) < MIN_SQUARES:
            return _UNJUDGED
        own_m, loudest_m = site.positions_m[anchor], place_m[level_db.argsort()[-3:]]
        levels_m = site.building.levels_m[[site.building.floor_at(loudest_m)[-1], site.served_floors[anchor]]]
        side_m = np.arange(-REACH_M, REACH_M + STEP_M / 2, STEP_M)
        grid_m = np.stack(np.meshgrid(side_m, side_m, [0]), axis=-1).reshape(-1, 3)
        grid_m += [*np.median(loudest_m[:, :2], axis=0), own_m[2] + levels_m[0] - levels_m[1]]
        grid_m[:, :2] = grid_m[:, :2].clip(*site.building.tag_box_m[:, :2])
        near = np.linalg.norm(site.positions_m - loudest_m[-1], axis=1) < 2 * REACH_M
        others = [each for each in self._gateways if near[each] and each != anchor]
        spots_m = np.vstack([site.path_origins_m[[anchor, *others]], grid_m])
        # Its gain is unknown, so only the scatter of its errors counts.
        scatter_db2 = np.var(
            [each_db + self._loss_db(spots_m, at_m) for at_m, each_db in zip(place_m, level_db, strict=True)], 0
        )
        log_likelihood = -(len(place_m) - 1) / 2 * np.log(scatter_db2 + LEAST_ERROR_DB**2)
        # A far place must also beat those around the site file's, which walls and shadows could account for.
        far = np.linalg.norm(spots_m - own_m, axis=1) > FAR_M
        around = np.linalg.norm(spots_m - own_m, axis=1) < FAR_M / 2
        best = int(np.where(far, log_likelihood, -np.inf).argmax())
        gains = log_likelihood - log_likelihood[around].max() - (len(place_m) - 1) / 2 * np.log(PATTERN_FACTOR)
        return _Verdict(gains[best], spots_m[best], dict(zip(others, gains[1:].tolist(), strict=False)))

    def _places(self, anchor: int, left_out: Collection[int]) -> tuple[np.ndarray, np.ndarray]:
        """Return the squares (square, xyz) from which it heard tags, and its levels against the tags' powers."""
        site, joined, nothing = self._site, self._joined, (np.empty((0, 3)), np.empty(0))
        up = ~np.isin(np.arange(len(site.anchors)), [anchor, *left_out])
        own = np.bincount(joined.fix, joined.reports.anchor == anchor) > 0
        needed = np.where(np.isfinite(joined.truth_m).all(axis=1), 1, 2)
        fixes = np.flatnonzero(own & (np.bincount(joined.fix, up[joined.reports.anchor]) >= needed))
        if len(fixes) < MIN_SQUARES:
            return nothing
        joined = joined[fixes[some_of(len(fixes), MAX_FIXES)]]
        rest, position_m = joined.where(up[joined.reports.anchor]), joined.truth_m
        if not (known := np.isfinite(position_m).all(axis=1)).all():
            position_m[~known] = self._engine.locate(rest[~known], up=up).position_m
        if not (known := np.isfinite(position_m[:, 0])).any():
            return nothing
        joined, rest, position_m = joined[known], rest[known], position_m[known]
        loss_db = self._loss_db(site.path_origins_m[rest.reports.anchor], position_m[rest.fix])
        tag, rows = factorize(joined.tag)[1], joined.reports.anchor == anchor
        power_dbm = _means(tag[rest.fix], rest.reports.rssi_dbm + loss_db)[tag]
        level_db = _means(joined.fix[rows], joined.reports.rssi_dbm[rows]) - power_dbm
        square = squares(site, position_m, SQUARE_M)
        return np.column_stack([_means(square, axis_m) for axis_m in position_m.T]), _means(square, level_db)

    def _loss_db(self, from_m: np.ndarray, to_m: np.ndarray) -> np.ndarray:
        """Return (path,) the loss from 1 m between points (path, xyz) or (xyz,)."""
        model, walls_db = self._site.error_model, effective_loss_db(self._site.building.loss_db(from_m, to_m))
        return (
            model.loss_exponent * spreading_db(np.square(to_m - from_m).sum(axis=1)) + model.wall_loss_factor * walls_db
        )


def _means(group: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return the mean of the values (row,) in each group (row,), which are numbered from 0."""
    return np.bincount(group, values) / np.bincount(group)
