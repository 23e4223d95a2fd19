"""Whether the anchors' own terms are worth taking up: do they make places agree better that they were not fitted to?"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from crossfix.survey.adjustment import terms as columns
from crossfix.survey.adjustment.terms import Priors
from crossfix.survey.folds import deal
from crossfix.survey.learning.guess import Guess
from crossfix.survey.points import squares
from crossfix.survey.sightings import RANGE

#: Squares of this side are held out whole, since echoes stay alike over them.
SQUARE_M, FOLDS, MIN_SQUARES = 2.0, 3, 6
#: The disagreement must fall by this many standard errors over the squares, and by this much for each spare
#: measurement. Bending true poses towards the echoes also lowers it, but by less. Corrections that are held need half
#: as much.
STANDARD_ERRORS, MIN_GAIN = 2.0, 0.1
#: Echoes pass for shifts and tilts, and hardly for turns. So where the anchors' turns (their root mean square) are as
#: small as the first of these, the site was hung with care, and the gain must be double. From the second, it need not.
CAREFUL_TURN_DEG = (1.0, 2.0)
#: Echoes that are alike over several squares also pass for a wrong pose. They gain up to this, over the number of
#: squares. The squares of ranges are made large enough instead.
ECHO_GAIN = 3.2
#: The errors of ranges stay alike over this share of a link's length, which may make the squares larger.
RANGE_SHARE = 0.5


class HeldOutGain(NamedTuple):
    """How much lower the held-out disagreement is with the terms, in the log-likelihood of one spare measurement."""

    gain: float
    standard_error: float
    squares: int
    is_better: bool


def judge(plain: Guess, full: Guess, priors: Priors, *, held: bool) -> HeldOutGain:
    """Cross-validate a full fit against a plain one. `held` says whether such terms have been taken up before.

    The fit without each fold is one Gauss-Newton step from that to all.
    """
    range_m = full.at.perfect[np.isfinite(full.at.seen.values[:, RANGE]), RANGE]
    side_m = max(SQUARE_M, RANGE_SHARE * float(np.median(range_m))) if len(range_m) else SQUARE_M
    square = squares(full.at.site, full.track_m, side_m)
    count = int(square.max()) + 1
    if count < MIN_SQUARES:
        return HeldOutGain(0.0, np.inf, count, is_better=False)
    fold, gain = deal(square, FOLDS), np.zeros(len(square))
    for out in fold == np.arange(FOLDS)[:, None]:
        terms = full.adjusted_terms(priors, ~out)
        without = np.zeros_like(terms)
        without[-1] = terms[-1]
        without[-1, columns.KEPT] = plain.at.terms[-1, columns.KEPT]
        without[-1, columns.HEIGHT] = terms[-1, columns.HEIGHT]
        terms[:-1, columns.DISTORTIONS] = 0
        for sign, guess, table in ((1, plain, without), (-1, full, terms)):
            part = replace(guess.of_fixes(out).with_terms(table), cosine_error=full.cosine_error).relocated()
            # Each fit's error model favours that fit, so both judge.
            for model in {plain.model, full.model}:
                gain[out] += sign * replace(part, model=model).relocated().disagreement / len({plain.model, full.model})
    seen = full.at.seen
    spare = np.bincount(square, full.weight * (np.bincount(seen.fix, full.say * seen.dimensions) - 2).clip(1e-3))
    total = np.bincount(square, full.weight * gain)
    mean = float(total.sum() / spare.sum())
    error = float(np.linalg.norm(total - mean * spare) / spare.sum() * np.sqrt(count / (count - 1)))
    least = max(STANDARD_ERRORS * error, _least_gain(full, held=held), 0 if len(range_m) else ECHO_GAIN / count)
    return HeldOutGain(mean, error, count, mean > least / (1 + held))


def _least_gain(full: Guess, *, held: bool) -> float:
    seen = full.at.seen
    if held or not seen.has_direction.all():
        return MIN_GAIN
    turn_deg = np.degrees(np.sqrt(np.square(full.at.terms[np.unique(seen.anchor), columns.TURN]).mean()))
    return float(np.interp(turn_deg, CAREFUL_TURN_DEG, [2 * MIN_GAIN, MIN_GAIN]))
