"""Finding the anchors that the site file describes wrongly, with or without ground truth."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
import orjson

from crossfix.locating.likelihood.engine import LikelihoodEngine
from crossfix.shared.reports import Joined
from crossfix.shared.site import Site
from crossfix.survey.diagnosis.agreement import Mistake, View
from crossfix.survey.edits import with_anchors
from crossfix.survey.points import labelled
from crossfix.survey.sightings import sightings_of

#: An anchor is judged on at most this many of its fixes, and not at all on fewer than the least.
MOST_FIXES = 160
LEAST_FIXES = 8
#: With the tags in fewer places, a wrong pose cannot be told from an echo.
LEAST_PLACES = 2.5
#: Without ground truth, faults are found one at a time, as each distorts the positions that judge the others.
MOST_ROUNDS = 6
#: Mistakes that a wrong convention makes at every anchor at once.
_CONVENTIONS = [
    Mistake(turn_deg, roll_deg, mirrored=mirrored)
    for mirrored in (False, True)
    for turn_deg, roll_deg in ((0, 0), (90, 0), (180, 0), (-90, 0), (0, 90), (0, 180), (0, -90))
][1:]


@dataclass(frozen=True)
class Finding:
    """What is wrong with one anchor."""

    anchor_id: str
    kind: Literal["turned", "mirrored", "disagrees"]
    message: str
    #: The keys of the site file that put it right, if any do.
    mend: dict[str, Any] = field(default_factory=dict)


def _needed(agreement: float) -> float:
    """Return the agreement that another pose must reach to show that the present one is a mistake."""
    return 1.4 * agreement + 0.05


def _spread(fixes: np.ndarray) -> np.ndarray:
    return fixes[np.linspace(0, len(fixes) - 1, min(len(fixes), MOST_FIXES)).astype(int)]


@dataclass(frozen=True)
class _Traffic:
    """A site and its calibrated fixes."""

    site: Site
    joined: Joined
    has_truth: bool

    def views(self, anchors: Iterable[int]) -> dict[int, View]:
        """Set anchors' sightings against ground truth, or else against the positions that the other anchors give."""
        engine, views = LikelihoodEngine(self.site), {}
        for anchor in anchors:
            own = self.joined.reports.anchor == anchor
            heard = np.bincount(self.joined.fix[own], minlength=len(self.joined))
            fixes = np.flatnonzero(heard.astype(bool) & (self.has_truth | (heard < np.bincount(self.joined.fix))))
            if len(fixes) < LEAST_FIXES:
                continue
            joined = self.joined[_spread(fixes)]
            own = joined.reports.anchor == anchor
            position_m = joined.truth_m if self.has_truth else engine.locate(joined.where(~own)).position_m
            sightings = sightings_of(self.site, joined.where(own))
            sightings = sightings[np.isfinite(position_m[sightings.fix, 0])]
            if len(sightings) >= LEAST_FIXES:
                views[anchor] = View(sightings, position_m[sightings.fix] - self.site.positions_m[anchor])
        return views

    def agreements(self, views: dict[int, View]) -> dict[int, float]:
        """Return each view's agreement under the site's own pose."""
        return {anchor: float(view.agreement(self.site.rotations[anchor])) for anchor, view in views.items()}

    def mended(self, mistakes: dict[int, Mistake]) -> "_Traffic":
        """Undo mistakes. The reports are calibrated already, so mirrored azimuths are turned round here."""
        mends = {anchor: mistake.mend(self.site.anchors[anchor]) for anchor, mistake in mistakes.items()}
        reports = self.joined.reports
        flipped = np.isin(reports.anchor, [anchor for anchor, mistake in mistakes.items() if mistake.mirrored])
        reports = replace(reports, azimuth_deg=np.where(flipped, -reports.azimuth_deg, reports.azimuth_deg))
        return _Traffic(with_anchors(self.site, mends), Joined(reports, self.joined.fix), self.has_truth)


def _wrong_convention(scene: _Traffic) -> dict[int, Mistake]:
    """Look for one mistake at all anchors, which leaves none to judge the others by."""
    scene = replace(scene, joined=scene.joined[_spread(np.arange(len(scene.joined)))[::2]])
    views = scene.views(np.unique(scene.joined.reports.anchor).tolist())
    anchors = [anchor for anchor, view in views.items() if view.has_directions and view.places >= LEAST_PLACES]
    if len(anchors) < 3:
        return {}
    reports = scene.joined.reports
    directional = np.unique(reports.anchor[reports.has_iq | np.isfinite(reports.azimuth_deg)]).tolist()

    def agreement(trial: _Traffic) -> float:
        return float(np.mean([*trial.agreements(trial.views(anchors[:4])).values()] or 0))

    best, found = _needed(agreement(scene)) + 0.05, None
    for mistake in _CONVENTIONS if best < 0.8 else ():
        if (reached := agreement(scene.mended(dict.fromkeys(directional, mistake)))) > best:
            best, found = reached + 0.02, mistake
    if found is None:
        return {}
    # Some anchors may have been right all along.
    mended, mistakes = scene.mended(dict.fromkeys(directional, found)), {}
    for anchor, view in mended.views(directional).items():
        as_given = Mistake(mirrored=found.mirrored).frame(scene.site.anchors[anchor])
        if view.agreement(mended.site.rotations[anchor]) > view.agreement(as_given):
            mistakes[anchor] = found
    return mistakes


def _mistaken(site: Site, anchor: int, mistake: Mistake) -> Finding:
    anchor_id, mend = site.anchor_ids[anchor], mistake.mend(site.anchors[anchor])
    keys = [f"{'calibration.' * (key == 'mirrored')}{key} = {orjson.dumps(mend[key]).decode()}" for key in mend]
    message = f"anchor {anchor_id!r} is {mistake.words()}: its bearings fit {' and '.join(keys)}"
    if any(mistake.shift_m):
        return Finding(anchor_id, "disagrees", f"{message}; check that its id is not swapped with another's", mend)
    return Finding(anchor_id, "mirrored" if mistake.mirrored else "turned", message, mend)


def _fault(
    anchor: int, scene: _Traffic, view: View, agreements: dict[int, float]
) -> tuple[float, Mistake | None] | None:
    """Return how clear an anchor's fault is, and the mistake behind it if one is known. None means that it is sound."""
    present, usual = agreements[anchor], np.median(list(agreements.values()))
    if not view.has_directions:
        return (-present, None) if present < usual / 2 else None
    if view.places < LEAST_PLACES:
        # In one place an echo may bend every bearing alike, so only a large error counts.
        return (-present, None) if view.agreement(scene.site.rotations[anchor], slack=2) < usual / 4 else None
    if _needed(present) < 1:
        mistake, reached = view.likeliest_mistake(scene.site, anchor)
        if reached > _needed(present):
            return reached - present, mistake
    return (-present, None) if present < max(usual / 4, 0.03) else None


def _disagreeing(scene: _Traffic, anchor: int, view: View, agreement: float) -> Finding:
    anchor_id = scene.site.anchor_ids[anchor]
    what = "bearings" if view.has_directions else "ranges"
    judge = "the ground truth" if scene.has_truth else "the other anchors"
    advice = "check its id and position_m, and that nothing blocks it"
    if view.has_directions and view.places < LEAST_PLACES:
        advice += "; with a tag in three or more places, its orientation can be checked too"
    message = f"the {what} of anchor {anchor_id!r} disagree with {judge} (about {agreement:.0%} agree): {advice}"
    return Finding(anchor_id, "disagrees", message)


def diagnose_anchors(site: Site, joined: Joined) -> list[Finding]:
    """Name the anchors that are turned or mirrored, or that disagree. `joined` holds calibrated fixes."""
    surveyed = labelled(site, joined)
    has_truth = len(surveyed) >= LEAST_FIXES
    scene = _Traffic(site.changed(prior=None), surveyed if has_truth else joined, has_truth)
    conventions = _wrong_convention(scene)
    findings = [_mistaken(site, anchor, mistake) for anchor, mistake in conventions.items()]
    scene = scene.mended(conventions)
    suspects = np.unique(scene.joined.reports.anchor).tolist()
    agreements: dict[int, float] = {}
    for _ in range(1 if has_truth else MOST_ROUNDS):
        views = scene.views(suspects)
        agreements |= scene.agreements(views)
        faults = {anchor: fault for anchor, view in views.items() if (fault := _fault(anchor, scene, view, agreements))}
        if not faults:
            break
        for anchor in faults if has_truth else [max(faults, key=lambda anchor: faults[anchor][0])]:
            if (mistake := faults[anchor][1]) is None:
                findings.append(_disagreeing(scene, anchor, views[anchor], agreements[anchor]))
                scene = replace(scene, joined=scene.joined.where(scene.joined.reports.anchor != anchor))
            else:
                findings.append(_mistaken(scene.site, anchor, mistake))
                scene = scene.mended({anchor: mistake})
        suspects = [other for other in views if other != anchor and _needed(agreements[other]) < 1]
    return findings
