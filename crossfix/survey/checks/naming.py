"""Putting a name and a size to a fault that the test has found."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from crossfix.locating.engine import Engine
from crossfix.radio.learned import Correction
from crossfix.shared.site import Site
from crossfix.survey.checks.changes import ACROSS, MIRRORED, ROTATION, SHIFT, TRIED, TURN, AnchorChanges
from crossfix.survey.checks.evidence import Beliefs, Comparison
from crossfix.survey.checks.faults import SWAPPED_KEYS, Fault
from crossfix.survey.checks.samples import CheckedFixes, as_reports
from crossfix.survey.edits import pose_keys

#: The sets of columns that may have changed, each with what it must earn in log-likelihood.
_FREE = ((TURN, 0), (ACROSS, 4), (ROTATION, 5), ([*TURN, *ACROSS], 12), ([*ROTATION, *SHIFT], 18))
_FREE_WITHOUT_DIRECTIONS = ((ACROSS, 0), (SHIFT, 5))
#: A search for a pose starts with steps of this size in each column, and halves them this many times.
_FIRST_STEP, _ROUNDS = np.array([8, 8, 8, 0.8, 0.8, 0.8, 0, 0]), 6
_DRAWS = np.vstack([np.zeros(8), np.random.default_rng(0).normal(size=(47, 8))])
#: An angle that differs from the site file's by less is not offered.
_LEAST_OFFER_DEG = 1.0


def refined(seen: Comparison, weight: np.ndarray) -> np.ndarray:
    """Return the simplest change (8,) that explains one anchor's sightings, by a shrinking search from `TRIED`."""

    def best_of(values: np.ndarray) -> tuple[float, np.ndarray]:
        total = seen.under(AnchorChanges(values)).sum(axis=0) @ weight
        return total.max(), values[total.argmax()]

    found, coarse = [], seen.under(TRIED).sum(axis=0) @ weight
    for free, cost in _FREE if seen.sightings.has_direction.any() else _FREE_WITHOUT_DIRECTIONS:
        fixed = ~np.isin(np.arange(8), [*free, *MIRRORED])
        change = TRIED.values[np.where(TRIED.values[:, fixed].any(axis=1), -np.inf, coarse).argmax()]
        for step in _FIRST_STEP * ~fixed / 2 ** np.arange(_ROUNDS)[:, None]:
            total, change = best_of(change + step * _DRAWS)
        found.append((total - cost, change))
    return max(found, key=lambda each: each[0])[1]


def changed_pose(beliefs: Beliefs, anchor: int, change: np.ndarray, *, offered: bool) -> Fault:
    """Word a change (8,) of an anchor's pose. What is offered holds all that is known of it, against the site file."""
    site, board = beliefs.site, beliefs.site.anchors[anchor]
    rotation = AnchorChanges(change[None]).rotations[0] @ beliefs.rotations[anchor]
    position_m = beliefs.positions_m[anchor] + change[SHIFT]
    keys: dict[str, Any] = {
        key: round(angle_deg, 1)
        for key, angle_deg in pose_keys(rotation, board).items()
        if abs(angle_deg - getattr(board, key)) >= _LEAST_OFFER_DEG
    }
    shift_m = position_m - site.positions_m[anchor]
    turn_deg = Rotation.from_matrix(rotation @ site.rotations[anchor].T).as_rotvec(degrees=True)
    correction: Correction | None = Correction(tuple(shift_m.tolist()), tuple(turn_deg.tolist()))
    what, moved = f"has turned by about {np.linalg.norm(change[ROTATION]):.0f} degrees", change[SHIFT].any()
    if moved:
        what = f"is about {np.linalg.norm(shift_m):.1f} m from where the site file puts it"
        keys["position_m"] = position_m.round(2).tolist()
    if change[MIRRORED].any():  # No knock does that, so it is for a person to mend.
        what, keys["mirrored"], correction = "is mirrored", not board.calibration.mirrored, None
    fault = Fault("moved" if moved else "knocked", (board.id,), f"anchor {board.id!r} {what}")
    return replace(fault, change={board.id: keys}, correction=correction) if offered and keys else fault


def swapped(site: Site, pairs: list[tuple[int, int]]) -> Fault:
    """Word the swap of a pair, or of either of two pairs."""
    boards = [site.anchors[anchor] for pair in pairs for anchor in pair]
    ids = tuple(board.id for board in boards)
    if len(pairs) > 1:
        either = "{!r} and {!r}, or {!r} and {!r}".format(*ids)
        return Fault("swapped", ids, f"anchors {either}, are swapped; the layout is too symmetric to tell which")
    poses = [board.model_dump(mode="json", include=set(SWAPPED_KEYS)) for board in reversed(boards)]
    message = "anchors {!r} and {!r} are in each other's place".format(*ids)
    return Fault("swapped", ids, message, dict(zip(ids, poses, strict=True)))


def swap_gains(
    beliefs: Beliefs, engine: Engine, batch: CheckedFixes, weight: np.ndarray, pairs: Iterable[tuple[int, int]]
) -> dict[tuple[int, int], float]:
    """Return by how much swapping each pair raises the log-likelihood of some samples, with weights (fix,).

    A swap can put the tags in a wrong place that suits the pair, so they are sought all over the site.
    """

    def log_likelihood(first: int, second: int) -> np.ndarray:
        renamed = np.arange(len(beliefs.site.anchors))
        renamed[[first, second]] = second, first
        sightings = replace(beliefs.corrected(batch.sightings), anchor=renamed[batch.sightings.anchor])
        loudest = np.where(batch.loudest < 0, -1, renamed[batch.loudest])
        found, start_m = engine.locate(as_reports(beliefs.site, sightings)), batch.position_m.copy()
        start_m[np.unique(sightings.fix)[found.answered]] = found.position_m[found.answered]
        clear = beliefs.clear_chances(sightings, start_m, loudest)
        return Comparison.fitted(beliefs, sightings, clear, start_m).log_likelihood()

    given = log_likelihood(0, 0)
    return {pair: float(weight @ (log_likelihood(*pair) - given)) for pair in pairs}


def likeliest_partner(seen: Comparison, weight: np.ndarray, candidates: Iterable[int]) -> int:
    """Return the anchor from whose pose one anchor's sightings make most sense."""

    def log_likelihood(other: int) -> float:
        sightings = replace(seen.sightings, anchor=np.full(len(seen.sightings), other))
        return float(weight @ replace(seen, sightings=sightings).log_likelihood())

    return max(candidates, key=log_likelihood)
