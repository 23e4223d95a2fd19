"""Summing up how far an engine's answers are from the ground truth."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from crossfix.locating.fixes import Fixes
from crossfix.locating.zone_map import ZoneMap
from crossfix.shared.errors import InputError
from crossfix.shared.site import Site

#: An answer is confidently wrong when its error is over this many metres, and over this many times its radius.
WRONG_M, WRONG_RADII = 1.0, 2.0


@dataclass(frozen=True)
class Score:
    """How the fixes that have ground truth were answered. Errors are horizontal, and shares are of the answered fixes.

    A figure is None where it applies to no answer.
    """

    fixes: int
    answered: float
    mean_m: float | None = None
    median_m: float | None = None
    p95_m: float | None = None
    #: The share whose `radius95_m` holds the truth.
    coverage95: float | None = None
    #: The share that is off by over 1 m and over twice its `radius95_m`.
    confidently_wrong: float | None = None
    #: Of the tags inside a site with several floors, whose true height is known: the share placed on their own floor.
    right_floor: float | None = None
    #: Of the tags that were in a zone: the share placed in the same zones, and in no other.
    right_room: float | None = None
    #: The shares placed outside the building, of the tags that were inside it and of those that were outside.
    inside_called_outside: float | None = None
    outside_called_outside: float | None = None


def horizontal_error_m(position_m: np.ndarray, truth_m: np.ndarray) -> np.ndarray:
    """Return the distances (fix,), seen from above, between two arrays of positions (fix, xyz)."""
    return np.linalg.norm(position_m[:, :2] - truth_m[:, :2], axis=1)


def score(site: Site, results: Iterable[tuple[Fixes, np.ndarray]]) -> Score:
    """Sum up batches of fixes, each with its ground truth (fix, xyz)."""
    zone_map, labelled, errors_m, marks = ZoneMap(site), 0, [], []
    for fixes, truth_m in results:
        known = np.isfinite(truth_m[:, :2]).all(axis=1)
        labelled += int(known.sum())
        scored = known & fixes.answered
        errors_m.append(horizontal_error_m(fixes.position_m[scored], truth_m[scored]))
        marks.append(_marks(site, zone_map, fixes.position_m[scored], fixes.radius95_m[scored], truth_m[scored]))
    if not labelled:
        raise InputError("the recording has no ground truth: scoring needs true_x_m and true_y_m")
    error_m = np.concatenate(errors_m)
    if not len(error_m):
        return Score(labelled, 0.0)
    pooled = {name: np.concatenate([batch[name] for batch in marks]) for name in marks[0]}
    shares = {name: float(marked.mean()) for name, marked in pooled.items() if len(marked)}
    median_m, p95_m = np.percentile(error_m, [50, 95]).tolist()
    return Score(labelled, len(error_m) / labelled, float(error_m.mean()), median_m, p95_m, **shares)


def _marks(
    site: Site, zone_map: ZoneMap, position_m: np.ndarray, radius95_m: np.ndarray, truth_m: np.ndarray
) -> dict[str, np.ndarray]:
    """For each share of `Score`, mark those of the answers (fix, ...) to which it applies."""
    building, error_m = site.building, horizontal_error_m(position_m, truth_m)
    inside, called_outside = building.inside(truth_m), ~building.inside(position_m)
    several_floors, has_height = len(building.floor_names) > 1, np.isfinite(truth_m[:, 2])
    same_floor = building.floor_at(position_m) == building.floor_at(truth_m)
    found, true = zone_map.holding(position_m), zone_map.holding(truth_m)
    in_a_zone = np.array([bool(zones) for zones in true], bool)
    same_zones = np.array([one == other for one, other in zip(found, true, strict=True)], bool)
    return {
        "coverage95": error_m <= radius95_m,
        "confidently_wrong": error_m > np.maximum(WRONG_M, WRONG_RADII * radius95_m),
        "right_floor": same_floor[inside & has_height & several_floors],
        "right_room": same_zones[in_a_zone & (has_height | (not several_floors))],
        "inside_called_outside": called_outside[inside],
        "outside_called_outside": called_outside[~inside],
    }
