"""What a fit leaves unknown: how sure each correction is, and how far the positions may still be shifted."""

from typing import NamedTuple

import numpy as np

from crossfix.radio.learned import Correction
from crossfix.survey.adjustment import terms as columns
from crossfix.survey.adjustment.terms import Priors
from crossfix.survey.learning.guess import Guess
from crossfix.survey.sightings import COSINES, RANGE

#: Part of a range's error comes from the tag's surroundings and antenna, and looks like a shift to all anchors alike.
#: No residual shows it. It is taken to be this share of what they do show.
UNSEEN_SHARE = 1.2
#: Echoes bend the directions of one fix alike, and their errors have heavy tails. So a fix from IQ is off by this many
#: times what the anchors' agreement suggests.
ECHO_FACTOR = 1.45
_DRAWS = 32


class Uncertainty(NamedTuple):
    """See the fields of the same names in `Learned`."""

    deviations: dict[str, Correction]
    shared_error_m: float
    accuracy_m: float


def uncertainty(guess: Guess, priors: Priors, *, own: bool) -> Uncertainty:
    """Describe a fit, which has the anchors' `own` terms or has not."""
    adjustment, at = guess.adjustment(priors), guess.at
    draws, untaken = adjustment.draws(_DRAWS), adjustment.solve()[1]
    variance = np.square(draws).mean(axis=0)
    information = (guess.precision * np.square(at.by_tag[..., :2]).sum(axis=2)).sum(axis=0)
    range_say = information[RANGE] / (information.sum() + 1e-30)

    draws[..., columns.DISTORTIONS] = draws[:, -1, columns.HEIGHT] = untaken[:, columns.DISTORTIONS] = untaken[-1] = 0
    if not own:
        # The site file's errors stay. Those that traffic cannot show are about as large, against a tape measure's, as
        # those that it does show. For ranges, `UNSEEN_SHARE` allows for them.
        turn, prior = untaken[:-1, columns.TURN], priors.scale[:-1, columns.TURN] ** 2
        shown = (prior - variance[:-1, columns.TURN]).clip(0).sum()
        draws[:, :-1] *= min(np.sqrt(turn @ turn / (shown + 1e-30)), 1)
        draws[:, :-1] = (draws + untaken)[:, :-1] * np.sqrt(1 - range_say)
    shift_m2 = np.mean([np.square(guess.response_m(draw)[:, :2]).mean(axis=1) for draw in draws], axis=0)
    shared_m2 = np.average(shift_m2, weights=guess.weight) + range_say * (UNSEEN_SHARE * guess.model.range_m) ** 2
    own_m2 = np.trace(guess.covariance_m2[:, :2, :2], axis1=1, axis2=2) / 2
    own_m2 = own_m2 * (1 + (ECHO_FACTOR**2 - 1) * information[COSINES].sum() / (information.sum() + 1e-30))
    # The mean length of a normal error in a plane is sqrt(pi / 2) times its deviation along one axis.
    accuracy_m = np.average(np.sqrt(np.pi / 2 * (own_m2 + shared_m2)), weights=guess.weight)
    return Uncertainty(at.corrections(np.sqrt(variance[:-1])), float(np.sqrt(shared_m2)), float(accuracy_m))
