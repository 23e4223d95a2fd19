"""Calibration: a sequence of fits, of which only those that help on held-out fixes are kept."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from crossfix.locating.likelihood.prior import load_occupancy
from crossfix.shared.errors import InputError
from crossfix.shared.reports import Joined
from crossfix.shared.reports.correction import calibrated
from crossfix.shared.site import Site
from crossfix.shared.site.calibration import PriorFile
from crossfix.survey.calibration.error_model import fit_error_model
from crossfix.survey.calibration.gateways import MIN_PLACES, GatewayFit, fit_gateways
from crossfix.survey.calibration.geometry import fit_geometry, fit_turns
from crossfix.survey.calibration.held_out import MIN_POINTS, FittedSite, HeldOut, Step
from crossfix.survey.calibration.losses import fit_losses
from crossfix.survey.calibration.occupancy import fit_occupancy, shows_habits
from crossfix.survey.calibration.phases import fit_arrays
from crossfix.survey.calibration.radii import with_honest_radii
from crossfix.survey.calibration.survey import MAX_ROWS, MAX_SITE_ROWS, PLACE_M, Survey
from crossfix.survey.calibration.traffic import learn_from_traffic
from crossfix.survey.coverage import covered_share
from crossfix.survey.diagnosis.diagnose import diagnose
from crossfix.survey.diagnosis.findings import Finding, mended
from crossfix.survey.diagnosis.layout import wrong_units
from crossfix.survey.diagnosis.reach import boards_facing_away, ranges_in_wrong_units
from crossfix.survey.diagnosis.traffic import Traffic
from crossfix.survey.diagnosis.truth import mistyped_points, without_points
from crossfix.survey.edits import other_angle_reading, with_anchors
from crossfix.survey.folds import MANY_TAGS, held_out_groups, loudest_anchor, thinned
from crossfix.survey.layout.place import LaidOut, lay_out
from crossfix.survey.learning.learner import Learner
from crossfix.survey.points import squares
from crossfix.survey.score import Score

#: With fewer points, echoes could pass for slight turns.
MIN_POINTS_FOR_TURNS = 10
#: Without ground truth, it takes this many squares of a metre to hold most of the walk.
MIN_WALKED_SQUARES = 8
#: The names of the trials that have rules of their own.
MENDS, LOSSES, ERROR_MODEL = "gross mistakes", "wall losses", "error model"
#: A fit that moves an anchor further than this says so, since no tape measure is that wrong.
FAR_MOVE_M = 0.5

#: Is told of each stage as it starts.
Progress = Callable[[str], None]


class TooSmallError(InputError):
    """The recordings cover too little of the site for any fit to be checked."""


@dataclass(frozen=True)
class Trial:
    """One fit, and the held-out loss with it: the mean error in metres, or without ground truth the disagreement."""

    name: str
    loss: float
    kept: bool


@dataclass(frozen=True)
class Calibration:
    """A calibrated site, and how it came about."""

    fit: FittedSite
    findings: list[Finding]
    #: The mistyped points and odd tags that were not fitted to.
    left_out: list[Finding]
    trials: list[Trial]
    #: How many points, tags or stretches were held out in turn.
    groups: int
    #: The held-out loss of the site as it was given.
    loss: float
    #: None without ground truth.
    before: Score | None
    after: Score | None
    #: The share of the area that the survey speaks for.
    covered: float | None = None
    #: What became of the anchors that were not surveyed, if there were any. All else starts from its site.
    laid_out: LaidOut | None = None
    #: Without ground truth, the learner as it ended.
    learner: Learner | None = None
    #: What was found of the receivers that give only levels, if enough of those were heard.
    gateways: GatewayFit | None = None


def _on_site(fit_site: Callable[[Site, Survey], Site]) -> Step:
    return lambda fit, survey: replace(fit, site=fit_site(fit.site, survey))


def _on_clear_links(fit_site: Callable[[Site, Survey], Site]) -> Step:
    def step(site: Site, survey: Survey) -> Site:
        clear = survey.sample.clear_links(site)
        return fit_site(site, clear) if len(clear.joined) else site

    return _on_site(step)


def _learn_prior(fit: FittedSite, survey: Survey) -> FittedSite:
    prior = fit.site.prior or PriorFile(file="prior.npz")
    return FittedSite(fit.site.changed(prior=prior), fit_occupancy(fit.site, survey, prior.floor))


def _steps(site: Site, survey: Survey, prior: bool | None) -> Iterator[tuple[str, Step]]:
    """Yield the fits that the survey supports."""
    reports = survey.sample.joined.reports
    has_iq, has_ranges = reports.usable_iq().any(), np.isfinite(reports.range_m).any()
    has_angles = np.isfinite([reports.azimuth_deg, reports.elevation_deg]).any()
    if reread := other_angle_reading(site, reports):
        yield "angle reading", _on_site(lambda site, _: with_anchors(site, reread))
    if not survey.has_truth:
        return
    yield "geometry", _on_clear_links(fit_geometry)
    if has_iq:
        yield "shared phases", _on_clear_links(partial(fit_arrays, shared=True))
        yield "coupling", _on_clear_links(partial(fit_arrays, shared=True, coupled=True))
        yield "own phases", _on_clear_links(partial(fit_arrays, shared=False))
    if site.building.barriers and np.isfinite(reports.rssi_dbm).any():
        yield LOSSES, _on_site(fit_losses)
    if has_ranges or has_angles:
        yield ERROR_MODEL, _on_site(fit_error_model)
    if prior is not False and shows_habits(survey[site.building.inside(survey.position_m)], 1 if prior else MANY_TAGS):
        yield "prior", _learn_prior


def _surveyed(traffic: Traffic) -> Survey | None:
    """Take fixes with ground truth, if they come from enough points."""
    if not (traffic.has_truth and len(traffic.joined)):
        return None
    site, joined = traffic.site, traffic.joined
    group, place = held_out_groups(site, joined), squares(site, joined.truth_m, PLACE_M)
    return Survey(joined, joined.truth_m, group, place, has_truth=True) if group.max() + 1 >= MIN_POINTS else None


def _walked(fit: FittedSite, joined: Joined, *, is_mended: bool) -> Survey:
    """Take the fixes that the site can place, if the tags went around enough."""
    joined = joined[thinned(joined, np.zeros(len(joined), int), 2 * MAX_ROWS)]
    estimates = fit.engine().locate(calibrated(fit.site, joined))
    placed = estimates.answered & (estimates.anchors >= 3)
    position_m = estimates.position_m[placed]
    square = squares(fit.site, position_m, 1.0)
    filled = np.sort(np.bincount(square))[::-1].cumsum()
    if (filled < 0.8 * len(square)).sum() + 1 < MIN_WALKED_SQUARES:
        if not (is_mended and len(square)):
            raise TooSmallError(
                f"the recordings are too small to calibrate from: they need ground truth at {MIN_POINTS} or more "
                "points, or a tag that walks around the site and is heard by three or more anchors at once"
            )
        square[:] = 0  # With one group nothing can be held out, so the mends are all that is done.
    return Survey(joined[placed], position_m, square, squares(fit.site, position_m, PLACE_M), has_truth=False)


def _is_worth_keeping(name: str, trial: HeldOut, held: HeldOut) -> bool:
    if name == LOSSES:
        # Losses decide the rare fixes, on a wrong floor or outside, of which a survey has too few to show a gain.
        return not held.beats(trial, clearly=True)
    # The error model has few numbers, and is there for the radii as much as for the positions.
    return trial.beats(held, clearly=name != ERROR_MODEL)


def _try_steps(held: HeldOut, prior: bool | None, progress: Progress) -> tuple[HeldOut, list[Trial]]:
    """Try each fit in turn, on top of those that were kept."""
    trials: list[Trial] = []
    for name, step in _steps(held.fit.site, held.survey, prior) if held.groups >= MIN_POINTS else ():
        progress(f"Trying: {name}")
        trial = held.after(step)
        kept = _is_worth_keeping(name, trial, held) and trial.fit.differs(held.fit)
        trials.append(Trial(name, trial.loss, kept))
        held = trial if kept else held
    return held, trials


def gain_from_turns(traffic: Traffic) -> tuple[float, float] | None:
    """Return the held-out mean errors without and with a fit of the anchors' turns alone, if that clearly helps.

    It shows turns that are too slight to be named one by one. It needs ground truth at `MIN_POINTS_FOR_TURNS` points.
    """
    survey = _surveyed(traffic)
    if survey is None or survey.group.max() + 1 < MIN_POINTS_FOR_TURNS:
        return None
    survey = survey[thinned(survey.joined, survey.group, MAX_ROWS // 4)]
    first = HeldOut.start(FittedSite(traffic.site.changed(prior=None), None), survey)
    turned = first.after(_on_clear_links(fit_turns))
    return (first.loss, turned.loss) if turned.beats(first, clearly=True) else None


def _borne_out(first: HeldOut, findings: list[Finding]) -> tuple[HeldOut, list[Finding]]:
    """Apply the mends under which the fixes agree no worse than without them, and return those findings too."""

    def with_mends(some: list[Finding]) -> HeldOut:
        return first.after(_on_site(lambda *_: mended(first.fit.site, some))) if some else first

    kept = [finding for finding in findings if finding.mend]
    held = with_mends(kept)
    for finding in list(kept):
        others = [other for other in kept if other is not finding]
        if (without := with_mends(others)).loss < held.loss:
            held, kept = without, others
    return (held, kept) if held.loss <= first.loss else (first, [])


def _fit(
    given: FittedSite, findings: list[Finding], survey: Survey, prior: bool | None, progress: Progress
) -> tuple[HeldOut, HeldOut, list[Trial], list[Finding]]:
    """Return the held-out fits of the site as given and as calibrated, the trials that led there, and the mends."""
    first = HeldOut.start(given, survey)
    start, mends = _borne_out(first, findings)
    held, trials = _try_steps(start, prior, progress)
    if not mends:
        return first, held, trials, []
    # Large phase errors can pass for a wrong pose, so the mends must stand against the fits alone.
    if survey.has_truth and (unmended := _try_steps(first, prior, progress))[0].beats(held, clearly=True):
        return first, *unmended, []
    return first, held, [Trial(MENDS, start.loss, kept=True), *trials], mends


def _far_moves(before: Site, after: Site) -> Iterator[Finding]:
    """Name the anchors that the fits have moved further than a tape measure errs."""
    for name, moved_m in zip(
        after.anchor_ids, np.linalg.norm(after.positions_m - before.positions_m, axis=1), strict=True
    ):
        if moved_m > FAR_MOVE_M:
            message = f"anchor {name!r} was moved by {moved_m:.1f} m, more than a tape measure errs: measure it again"
            yield Finding(name, message, "Check its position_m, and the ground truth near it.")


def calibrate(
    site: Site, joined: Joined, *, prior: bool | None = None, progress: Progress = lambda _: None
) -> Calibration:
    """Fit a site to uncalibrated fixes, starting from whatever calibration it has.

    Anchors with `surveyed = false` are placed first.
    `prior` is whether to learn where tags go. If it is None, only the walks of several tags are learned from.
    """
    for finding in wrong_units(site):
        raise InputError(finding.message)
    occupancy = load_occupancy(site.folder / site.prior.file) if site.prior and prior is not False else None
    given = FittedSite(site.changed(prior=None) if occupancy is None else site, occupancy)
    levels = joined.reports.is_level
    if not levels.any():
        return _calibrate_anchors(given, joined, prior, progress)
    progress("Fitting the gateways")
    gateways, found = fit_gateways(given.site, joined), Calibration(given, [], [], [], 0, np.nan, None, None)
    try:
        if levels.all():
            raise TooSmallError(
                f"the recordings are too small to calibrate from: they need levels from {MIN_PLACES} or more places"
            )
        found = _calibrate_anchors(given, joined.where(~levels), prior, progress)
    except TooSmallError:
        if gateways is None:
            raise
    return replace(found, fit=gateways.added_to(found.fit), gateways=gateways) if gateways else found


def _calibrate_anchors(given: FittedSite, joined: Joined, prior: bool | None, progress: Progress) -> Calibration:
    """Place, mend and fit the anchors that measure directions or distances."""
    if given.site.surveyed.all():
        return _refine(given, joined, prior, progress)
    if (message := ranges_in_wrong_units(given.site, joined.reports)) is not None:
        raise InputError(message)
    progress("Placing the anchors that are not surveyed")
    laid_out = lay_out(given.site, joined)
    given = replace(given, site=laid_out.site)
    unrefined = Calibration(given, [], [], [], 0, np.nan, None, None, laid_out=laid_out)
    if not laid_out.site.surveyed[joined.reports.anchor].any():
        return unrefined
    try:
        return replace(_refine(given, joined, prior, progress), laid_out=laid_out)
    except TooSmallError:
        return unrefined


def _refine(given: FittedSite, joined: Joined, prior: bool | None, progress: Progress) -> Calibration:
    """Mend and fit the anchors that are placed."""
    progress("Looking for gross mistakes")
    if joined.reports.has_iq.sum() > MAX_SITE_ROWS:  # No fit takes more, and rows of IQ are large.
        joined = joined[thinned(joined, loudest_anchor(joined), MAX_SITE_ROWS)]
    site, diagnosis = given.site, diagnose(given.site, joined)
    findings, left_out, traffic = diagnosis.findings, diagnosis.left_out, diagnosis.traffic
    is_mended = any(finding.mend for finding in findings)
    unlabelled = joined if traffic.has_truth else traffic.joined
    survey = _surveyed(traffic) or _walked(replace(given, site=traffic.site), unlabelled, is_mended=is_mended)
    first, held, trials, mends = _fit(given, findings, survey, prior, progress)
    if survey.has_truth and held is not first:
        # A mistyped point can hide among the errors of an uncalibrated site.
        points = mistyped_points(replace(traffic, site=held.fit.site))
        if points and (rest := _surveyed(without_points(traffic, points))):
            left_out = [*left_out, *(point.finding for point in points)]
            first, held, trials, mends = _fit(given, findings, rest, prior, progress)
    findings = [finding for finding in findings if not finding.mend or finding in mends]
    findings += [*_far_moves(mended(site, mends), held.fit.site), *boards_facing_away(held.fit.site, joined.reports)]
    if not survey.has_truth:
        learner = learn_from_traffic(held.fit.site, unlabelled, progress)
        fit = replace(held.fit, site=learner.learned.applied(learner.site))
        return Calibration(fit, findings, left_out, trials, held.groups, first.loss, None, None, learner=learner)
    covered = covered_share(site, held.survey.position_m, held.survey.group)
    held = with_honest_radii(held, covered)
    return Calibration(
        held.fit, findings, left_out, trials, held.groups, first.loss, first.score(), held.score(), covered
    )
