"""What every architecture's training takes and gives."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch

from crossfix.locating.fixes import radius95_m
from crossfix.models.staged import StagedModel
from crossfix.shared.errors import InputError
from crossfix.shared.reports import Joined
from crossfix.shared.site import Site

log = logging.getLogger(__name__)

#: Labels nearer to each other than this are one surveyed point.
POINT_M = 0.15
#: Points that lie edge to edge, as along a walk, share their echoes. They count as one over this distance.
STRETCH_M = 1.0
_FIXES_PER_RUN = 1024


@dataclass(frozen=True)
class TrainingJob:
    """A request to train. Recordings are calibrated, and every fix in them has truth and IQ."""

    site: Site
    survey: Joined | None = None
    #: Never trained on. It shares no point with the survey.
    validation: Joined | None = None
    seed: int = 0
    #: None for the architecture's own default.
    steps: int | None = None
    #: The options that only some architectures take, by name. Those not given are absent.
    options: dict[str, Any] = field(default_factory=dict)
    #: Called with the name of a phase, and how much of it is done out of what total.
    progress: Callable[[str, int, int], None] = lambda phase, done, total: None


@dataclass(frozen=True)
class Trained:
    """A model, and how it did on fixes that it had not seen."""

    model: StagedModel
    held_out: Joined
    error_m: np.ndarray  # (fix,): horizontal, NaN where there was no answer
    simulated: bool = False
    #: (check, 3): the epoch, the training loss and the validation loss, if the architecture keeps them.
    losses: np.ndarray | None = None
    loss_label: str = ""


def labelled(site: Site, joined: Joined, source: str, *, iq: bool = True) -> Joined:
    """Keep the fixes that can teach a model, and give those with no true height the site's middle one."""
    rows = joined.reports.has_iq if iq else joined.reports.has_range_or_azimuth
    if not iq and not rows.any():
        raise InputError(f"{source} has no range_m or azimuth_deg, which this architecture learns from")
    if not rows.any():
        raise InputError(
            f"{source} has no IQ, and the models learn from IQ. For anchors that report angles or ranges, "
            "run `crossfix calibrate` on it and use the likelihood engine"
        )
    known = np.isfinite(joined.truth_m[:, :2]).all(axis=1)
    if not known.any():
        raise InputError(f"{source} has no ground truth: training needs true_x_m and true_y_m")
    low_m, high_m = np.array([site.area.min_m, site.area.max_m]) + np.array([[-1], [1]])
    inside = known & ~((joined.truth_m < low_m) | (joined.truth_m > high_m)).any(axis=1)
    if inside.sum() < known.sum() / 2:
        raise InputError(f"{source}: most true positions lie outside the site's area; check their units and origin")
    if outside := known.sum() - inside.sum():
        log.warning("%s: leaving out %d fixes whose true positions lie over 1 m outside the area", source, outside)
    with_iq = joined.where(rows).heard(len(site.anchors)).sum(axis=1) >= 2
    keep = np.unique(joined.fix[rows])[with_iq]
    joined = joined[keep[inside[keep]]]
    if not len(joined):
        raise InputError(f"{source}: no fix has both ground truth and measurements from two anchors")
    heights_m = joined.reports.truth_m[:, 2]
    heights_m[np.isnan(joined.truth_m[joined.fix, 2])] = np.mean(site.area.tag_height_m)
    return joined


def point_of(truth_m: np.ndarray) -> np.ndarray:
    """Number the surveyed points (fix,) of labels (fix, xyz). A walk falls into stretches."""
    from scipy.spatial import KDTree

    places_m, place = np.unique(truth_m[:, :2].round(2), axis=0, return_inverse=True)
    tree = KDTree(places_m)
    for radius_m in (POINT_M, STRETCH_M):
        leader = np.full(len(places_m), -1)
        for index in range(len(places_m)):
            if leader[index] < 0:
                near = np.array(tree.query_ball_point(places_m[index], radius_m))
                leader[near[leader[near] < 0]] = index
        leaders, point = np.unique(leader, return_inverse=True)
        if np.median(KDTree(places_m[leaders]).query(places_m[leaders], 2)[0][:, 1]) > 2.2 * POINT_M:
            break
    return point[place]


def some_of(count: int, most: int) -> np.ndarray:
    """Pick at most so many indices, in order. A stride could miss whole tags that take turns."""
    return np.sort(np.random.default_rng(0).permutation(count)[:most])


def apart_from(survey: Joined, validation: Joined) -> Joined:
    """Drop the survey's fixes at the validation's points, so that no packet vouches for its twin."""
    from scipy.spatial import KDTree

    distance_m, _ = KDTree(np.unique(validation.truth_m[:, :2], axis=0)).query(survey.truth_m[:, :2])
    if not (distance_m > POINT_M).any():
        raise InputError("every point of --data is also in --validate; validate on other points, or leave it out")
    return survey[distance_m > POINT_M]


def point_weights(joined: Joined) -> np.ndarray:
    """Return weights (fix,) that sum to 1 and give every point the same say, however many packets it has."""
    point = point_of(joined.truth_m)
    return 1 / np.bincount(point)[point] / (point.max() + 1)


@torch.no_grad()
def errors_m(model: StagedModel, joined: Joined) -> tuple[np.ndarray, np.ndarray]:
    """Return a model's horizontal error (fix,), NaN where it has too few anchors, and its radius95 (fix,)."""
    model.eval()
    errors, radii = [], []
    for start in range(0, len(joined), _FIXES_PER_RUN):
        examples = model.examples(joined[start : start + _FIXES_PER_RUN])
        answer = model(examples)
        error_m = (answer.position_m - examples.truth_m)[:, :2].norm(dim=1)
        errors.append(error_m.masked_fill(examples.heard.sum(1) < model.min_anchors, torch.nan).numpy())
        radii.append(radius95_m(answer.covariance_m2.numpy()))
    return np.concatenate(errors), np.concatenate(radii)
