"""What the way from a tag to a receiver does to a signal: how much it weakens it, and whether it leaves it direct."""

import numpy as np

from crossfix.shared.site.calibration import ErrorModel

#: What tags give at 1 m, and how far that differs between makes.
POWER_DBM, POWER_SPREAD_DB = -46.0, 10.0
#: An antenna hears this much less from behind its board.
BEHIND_DB = 8.0
#: Behind many barriers a signal finds a way round them, so its loss levels off at about this.
MOST_LOSS_DB = 30.0
#: Of the packets that are heard at all, the share whose direct wave stands out falls by a factor e with this loss.
CLEAR_LOSS_DB = 45.0
DB_PER_NEPER = 10 / float(np.log(10))


def effective_loss_db(loss_db: np.ndarray) -> np.ndarray:
    """Turn the sum of the barriers' losses on a straight path into the loss that a receiver sees."""
    return MOST_LOSS_DB * np.tanh(loss_db / MOST_LOSS_DB)


def behind_share(cosine: np.ndarray) -> np.ndarray:
    """Return 0 for a direction in front of a board, rising to 1 at 15 degrees behind it. `cosine` is off boresight."""
    return (-4 * cosine).clip(0, 1)


def spreading_db(distance_m2: np.ndarray) -> np.ndarray:
    """Return the loss from 1 m for a path loss exponent of 1. Within a metre the level stops growing."""
    return DB_PER_NEPER / 2 * np.log(distance_m2 + 1)


def path_loss_db(distance_m2: np.ndarray, behind: np.ndarray | float, loss_db: np.ndarray | None) -> np.ndarray:
    """Return the loss from 1 m, given `behind_share` and the effective loss."""
    free_db = 2 * spreading_db(distance_m2) + BEHIND_DB * behind
    return free_db if loss_db is None else free_db + loss_db


def past_barriers(loss_db: np.ndarray) -> np.ndarray:
    """Return the chance that a packet heard through so much effective loss still came by the direct path."""
    return np.exp(loss_db * (-1 / CLEAR_LOSS_DB))


def clear_chance(
    model: ErrorModel, distance_m2: np.ndarray, loss_db: np.ndarray | None, open_m: np.ndarray | None = None
) -> np.ndarray:
    """Return the chance that a report is of the direct path (line of sight).

    It falls with the barriers that the site file shows, and with the length of the path for those that it does not.
    Anchors hang as densely as the clutter demands. So if the nearest is `open_m` away, the site is open for that far.
    """
    halving_m2 = model.clear_distance_m**2 if open_m is None else np.square(np.maximum(open_m, model.clear_distance_m))
    clear = (1 - model.outlier_share) * model.clear_share * halving_m2 / (halving_m2 + distance_m2)
    return clear if loss_db is None else clear * past_barriers(loss_db)
