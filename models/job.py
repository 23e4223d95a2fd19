"""What every architecture's training takes and gives."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch

from crossfix.locating.fixes import radius95_m
from crossfix.models.staged import StagedModel
from crossfix.models.tuples.network import Network
from crossfix.shared.errors import InputError
from crossfix.shared.reports import Joined
from crossfix.shared.site import Site
from crossfix.survey.points import beyond_area_m, labelled

log = logging.getLogger(__name__)

#: The models learn only from true positions in the site's area, or up to this far outside it.
MAX_OUTSIDE_M = 1.0
_FIXES_PER_RUN = 1024


@dataclass(frozen=True)
class TrainingJob:
    """A request to train. Recordings are calibrated, and every fix has IQ and, but in `traffic`, truth."""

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
    #: Fixes with no ground truth, for an architecture that learns from them.
    traffic: Joined | None = None


@dataclass(frozen=True)
class TrafficCheck:
    """How far the anchors disagreed with a model on traffic that it had not seen. See `traffic.agreement`."""

    raw: Joined  # uncalibrated
    place: np.ndarray  # (fix,)
    before_deg: float
    after_deg: float


@dataclass(frozen=True)
class Trained:
    """A model, and how it did on fixes that it had not seen."""

    model: StagedModel | Network
    held_out: Joined
    error_m: np.ndarray  # (fix,): horizontal, NaN where there was no answer
    simulated: bool = False
    #: (check, 3): the epoch, the training loss and the validation loss, if the architecture keeps them.
    losses: np.ndarray | None = None
    loss_label: str = ""
    #: Given if the model was tuned on traffic. With no ground truth at all, `held_out` is empty.
    traffic: TrafficCheck | None = None


def teaching_fixes(site: Site, joined: Joined, source: str, *, iq: bool = True, anchors: int = 2) -> Joined:
    """Keep the labelled fixes that a model learns from: those in the area, with enough anchors' measurements."""
    rows = joined.reports.has_iq if iq else joined.reports.has_range_or_azimuth
    if not iq and not rows.any():
        raise InputError(f"{source} has no range_m or azimuth_deg, which this architecture learns from")
    if not rows.any():
        raise InputError(
            f"{source} has no IQ, and the models learn from IQ. For anchors that report angles or ranges, "
            "run `crossfix calibrate` on it and use the likelihood engine"
        )
    joined = joined[np.unique(joined.fix[rows])[joined.where(rows).heard(len(site.anchors)).sum(axis=1) >= anchors]]
    try:
        joined = labelled(site, joined)
    except InputError as error:
        raise InputError(f"{source}: {error}") from error
    if not len(joined):
        whose = "two anchors'" if anchors > 1 else "an anchor's"
        raise InputError(f"{source}: no fix has both {whose} measurements and ground truth (true_x_m, true_y_m)")
    outside = beyond_area_m(site, joined.truth_m) > MAX_OUTSIDE_M
    if outside.mean() > 0.5:
        raise InputError(f"{source}: most true positions lie outside the site's area; check their units and origin")
    if outside.any():
        log.warning("%s: leaving out %d fixes whose true positions lie outside the area", source, outside.sum())
    return joined[~outside]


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
