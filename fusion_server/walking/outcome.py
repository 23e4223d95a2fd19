"""Calibrating a site from a recording, and telling what that gains."""

from dataclasses import dataclass
from typing import Literal, TypedDict

import numpy as np

from crossfix.locating.likelihood.engine import LikelihoodEngine
from crossfix.shared.reports import Joined
from crossfix.shared.reports.correction import calibrated
from crossfix.shared.site import Site
from crossfix.survey.calibration.calibrate import Calibration, calibrate
from crossfix.survey.evaluation import located
from crossfix.survey.folds import some_of
from crossfix.survey.layout.advice import sureness, where_to_walk
from crossfix.survey.points import labelled
from crossfix.survey.score import score

#: The sites before and after are compared on this many fixes.
_COMPARED_FIXES = 1000


class WalkAccuracy(TypedDict):
    """How well a site locates the recording. The error is None if no fix is answered."""

    error_m: float | None
    answered: float


class AnchorOutcome(TypedDict):
    """What became of an anchor that was not surveyed."""

    id: str
    placed: bool
    position_m: tuple[float, float, float]
    sureness: str
    advice: str


class Report(TypedDict):
    """What the editor shows of a calibration."""

    #: Whether the errors are means at surveyed points, or else the median 95% radius of the walk's fixes.
    measure: Literal["points", "radius"]
    before: WalkAccuracy
    after: WalkAccuracy
    anchors: list[AnchorOutcome]
    notes: list[str]
    has_changes: bool


@dataclass(frozen=True)
class Outcome:
    """A site as it was given and as calibrated."""

    given: Site
    fitted: Site
    report: Report


def outcome_of(site: Site, joined: Joined) -> Outcome:
    """Do what `crossfix calibrate` does with uncalibrated fixes."""
    calibration = calibrate(site, joined)
    fitted, findings = calibration.fit.site, calibration.findings
    notes = [f"{'Mended' if finding.mend else 'Warning'}: {finding.message}." for finding in findings]
    notes += [f"Left out: {finding.message}." for finding in calibration.left_out]
    if calibration.after:
        points = labelled(site, joined)
        before = score(site, located(LikelihoodEngine(site), [calibrated(site, points)]))
        figures = [WalkAccuracy(error_m=each.mean_m, answered=each.answered) for each in (before, calibration.after)]
        if calibration.laid_out:
            notes.append("The new anchors were placed from these points too, so the error after is a little low.")
    else:
        sample = joined[some_of(len(joined), _COMPARED_FIXES)]
        figures = [_by_radius(each, sample) for each in (site, fitted)]
    report = Report(
        measure="points" if calibration.after else "radius",
        before=figures[0],
        after=figures[1],
        anchors=_anchors(calibration),
        notes=notes,
        has_changes=fitted.revision != site.revision,
    )
    return Outcome(site, fitted, report)


def _by_radius(site: Site, joined: Joined) -> WalkAccuracy:
    estimates = LikelihoodEngine(site).locate(calibrated(site, joined))
    radius_m = estimates.radius95_m[estimates.answered]
    error_m = float(np.median(radius_m)) if len(radius_m) else None
    return WalkAccuracy(error_m=error_m, answered=float(estimates.answered.mean()))


def _anchors(calibration: Calibration) -> list[AnchorOutcome]:
    site = calibration.fit.site
    return [
        AnchorOutcome(
            id=placement.anchor,
            placed=placement.placed,
            position_m=site.anchors[site.anchor_index[placement.anchor]].position_m,
            sureness=sureness(placement),
            advice=where_to_walk(site, placement),
        )
        for placement in (calibration.laid_out.placements if calibration.laid_out else ())
    ]
