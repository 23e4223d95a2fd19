"""Telling the user what calibration did."""

from collections.abc import Iterator

import numpy as np
from scipy.spatial.transform import Rotation

from crossfix.shared.site import Site
from crossfix.shared.site.building import Floor
from crossfix.shared.site.calibration import COUPLING_KEYS, PHASE_KEYS
from crossfix.survey.calibration.calibrate import Calibration
from crossfix.survey.calibration.gateways import GatewayFit
from crossfix.survey.layout.advice import layout_summary
from crossfix.survey.learning.learner import Learner
from crossfix.survey.score import Score

_SUSPICIOUS_WIDENING = 2
#: A survey that covers less of the area than this is told so.
_WELL_COVERED = 0.8


def _changes(given: Site, site: Site, index: int) -> Iterator[str]:
    old, new = given.anchors[index].calibration, site.anchors[index].calibration
    change = site.rotations[index] @ given.rotations[index].T
    x, y, z, w = Rotation.from_matrix(change).as_quat(canonical=True)
    turn_deg, tilt_deg = np.degrees(2 * np.arctan2([z, np.hypot(x, y)], [w, np.hypot(z, w)]))
    if abs(turn_deg) >= 0.05:
        yield f"turned {turn_deg:+.1f} degrees"
    if tilt_deg >= 0.05:
        yield f"tilted {tilt_deg:.1f} degrees"
    if moved_m := np.linalg.norm(site.positions_m[index] - given.positions_m[index]):
        yield f"moved {moved_m:.2f} m"
    for key, value in new:
        if key not in PHASE_KEYS + COUPLING_KEYS and value != getattr(old, key):
            yield f"{key} {str(value).lower()}"
    for words, keys in (("element phases", PHASE_KEYS), ("coupling", COUPLING_KEYS)):
        if any(getattr(old, key) != getattr(new, key) for key in keys):
            yield words


def _losses(given: Site, site: Site) -> Iterator[str]:
    """Yield a line for each barrier whose loss changed. Barriers of one kind give the same line."""
    old, new = given.building, site.building
    for barrier, old_db, new_db in zip(old.barriers, old.barrier_loss_db, new.barrier_loss_db, strict=True):
        if old_db != new_db:
            name = (
                f"slab under {barrier.name}" if isinstance(barrier, Floor) else f"{barrier.material or 'other'} walls"
            )
            yield f"{name}: {new_db:.1f} dB, in place of {old_db:.1f}"


def _learning(learner: Learner) -> Iterator[str]:
    learned, verdict = learner.learned, learner.verdict
    if verdict is None:
        yield f"The traffic covers {learned.places} places, too few to fit each anchor's pose and errors."
    elif verdict.is_better:
        yield f"Each anchor's pose and errors are fitted to {learned.places} places. Held-out places agree better."
    else:
        yield "Fitting each anchor's pose and errors does not make held-out places agree clearly better, so they stay."
    if learned.accuracy_m is not None:
        yield f"A single fix should now be off by about {learned.accuracy_m:.2f} m on average."


def _gateways(fit: GatewayFit, site: Site) -> Iterator[str]:
    model, source = site.error_model, "the survey" if fit.has_truth else "their agreement"
    yield f"The gateways are fitted to {source}, at {fit.places} places."
    yield (
        f"A tag gives {model.power_dbm:.0f} dBm at 1 m, and {10 * model.loss_exponent:.0f} dB less at ten times the "
        f"distance. Levels stray from that by about {model.level_db:.1f} dB."
    )
    gains = (
        f"{name} {site.anchors[site.anchor_index[name]].calibration.gain_db:+.1f}" for name in fit.learned.gains_db
    )
    yield f"Gains in dB: {', '.join(gains)}"
    if fit.errors_db:
        before_db, after_db = fit.errors_db
        yield f"A map of the levels lowers their error at held-out points from {before_db:.1f} to {after_db:.1f} dB."


def _figures(name: str, score: Score) -> str:
    if not score.answered:
        return f"{name:<7}no fix was answered"
    return (
        f"{name:<7}mean {score.mean_m:.3f} m, median {score.median_m:.3f} m, p95 {score.p95_m:.3f} m, "
        f"{score.answered:.1%} answered, {score.coverage95:.1%} in radius95"
    )


def summary(given: Site, calibration: Calibration) -> Iterator[str]:
    """Yield the lines that `crossfix calibrate` prints."""
    if calibration.gateways:
        yield from _gateways(calibration.gateways, calibration.fit.site)
        if not (calibration.groups or calibration.laid_out):
            return
        yield ""
    if laid_out := calibration.laid_out:
        yield from layout_summary(given, laid_out)
        if not calibration.groups:
            yield "The recordings are too small for any further fit."
            return
        given = laid_out.site
        yield 'From here on, "as given" and "before" are with those anchors placed.'
        if calibration.before:
            yield "They were placed from all the points, so the errors below are a little lower than they will be."
    for finding in calibration.findings:
        yield f"{'Mended' if finding.mend else 'Warning'}: {finding.message}."
    yield from (f"Left out: {finding.message}." for finding in calibration.left_out)
    if calibration.before is None:
        yield "With too little ground truth, the site is fitted to the anchors' agreement."
        yield f"Disagreement on held-out places ({calibration.groups} in all):"
    else:
        yield f"Mean error in metres on held-out points or walks ({calibration.groups} in all):"
    yield f"  {'as given':<16}{calibration.loss:.3f}"
    for trial in calibration.trials:
        yield f"  {trial.name:<16}{trial.loss:.3f}  {'kept' if trial.kept else 'dropped'}"
    if calibration.learner:
        yield from _learning(calibration.learner)
    if calibration.before and calibration.after:
        yield from ("", _figures("before", calibration.before), _figures("after", calibration.after))
    site = calibration.fit.site
    changes = {name: ", ".join(_changes(given, site, index)) for index, name in enumerate(site.anchor_ids)}
    yield ""
    yield from [f"{name}: {words}" for name, words in changes.items() if words] or ["No anchor was changed."]
    yield from dict.fromkeys(_losses(given, site))
    factor = site.error_model.radius_scale / given.error_model.radius_scale
    if factor != 1:
        yield f"Radii are {factor:.3g} times as wide, so that they hold 95% of the fixes."
    if calibration.covered is not None and calibration.covered < _WELL_COVERED:
        yield (
            f"The survey covers about {calibration.covered:.0%} of the area, so the radii allow for larger errors in "
            "the rest. Survey that too, to have them as narrow as can be."
        )
    if factor > _SUSPICIOUS_WIDENING:
        yield "Warning: that is a lot. Check the ground truth, and see `crossfix evaluate --report` for where it errs."
