"""A cheap first look at an anchor, which decides whether it is worth an inquiry."""

import numpy as np

from crossfix.survey.checks.fitting import Fit

#: A sighting can judge its anchor if it has this chance of being direct.
IN_VIEW = 0.4
#: With the tags in fewer places no anchor is blamed, since one cabinet could be the cause.
LEAST_PLACES = 5.0
#: A doubt of these log odds starts an inquiry.
DOUBT_LOG_ODDS = 4.0
#: What may have changed in a pose, as columns of `PoseEquations`.
TURN, TURN_AND_TILT, ACROSS = (2,), (0, 1, 2), (3, 4)
#: The log of the prior odds against each change. Echoes mimic a tilt or a shift more often than a turn.
COSTS: dict[tuple[int, ...], float] = {TURN: 0.0, TURN_AND_TILT: 14.0, ACROSS: 6.0}
RANGING_COSTS: dict[tuple[int, ...], float] = {ACROSS: 1.0}
#: Sightings that stay the same while the tags move speak for themselves, by these log odds.
FROZEN_LOG_ODDS = 15.0
#: The sightings of a frozen anchor stay within this of their median, in each column of `Sightings.values`.
_FROZEN = np.array([0.02, 0.02, 0.02, 0.02, 0.05])
#: One robust step falls short of the whole change, so it need only reach this share of the `LIMITS`.
_STEP_SHARE = 0.8
#: Each place at which less than this share of the expected sightings is direct adds up to so much to the log odds.
_USUAL_DIRECT, _STRAY_LOG_ODDS = 0.92, 3.0


def doubt(fit: Fit, anchor: int, first_number: int = 0) -> float:
    """Guess at the log odds that an anchor is at fault, on the samples from some number on.

    It may be frozen, few of its sightings may be direct, or one Gauss-Newton step of its pose may be large and likely.
    """
    sightings = fit.window.sightings
    own = (sightings.anchor == anchor) & (fit.window.number[sightings.fix] >= first_number) & (fit.clear > IN_VIEW)
    links = np.flatnonzero(own)
    weight = fit.weigh(sightings.fix[links])
    if weight.sum() < LEAST_PLACES - 1:
        return 0.0
    if is_constant(sightings.values[links]):
        return FROZEN_LOG_ODDS + float(weight.sum())
    log_odds = _STRAY_LOG_ODDS * weight[sightings.fix[links]] @ (_USUAL_DIRECT * fit.clear[links] - fit.direct[links])
    equations = fit.pose_equations(links, weight)
    most_gain = equations.step((*TURN_AND_TILT, *ACROSS))[1] - DOUBT_LOG_ODDS
    for free, cost in (COSTS if fit.window.dimensions[links, 0].any() else RANGING_COSTS).items():
        if cost > most_gain:
            continue
        change, gain = equations.step(free)
        if gain - cost > max(log_odds, 1) and fit.misdirection(links, fit.poses.changed(anchor, change)) >= _STEP_SHARE:
            log_odds = gain - cost
    return float(log_odds)


def direct_share(fit: Fit, anchor: int) -> float:
    """Return how many of an anchor's sightings are direct, against how many should be."""
    links = fit.window.sightings.anchor == anchor
    weight = fit.weight[fit.window.sightings.fix[links]]
    return float(weight @ fit.direct[links] / max(weight @ fit.clear[links], 1e-9))


def is_constant(values: np.ndarray, slack: float = 1) -> bool:
    """Say whether four fifths of an anchor's values (link, 5) are as alike as a frozen one's, times `slack`."""
    values = np.where(np.isnan(values), 0, values)
    middle = np.sort(values, axis=0)[len(values) // 2]
    return bool(np.mean((np.abs(values - middle) <= slack * _FROZEN).all(axis=1)) >= 0.8)
