"""Receivers that give only levels. The figures are those of Bluetooth receivers in a measured open office."""

import numpy as np

from crossfix.shared.site import Site
from crossfix.simulator.fields import smooth_fields
from crossfix.simulator.surroundings import Surroundings, least_loss_db

#: The usual tag's mean level at 1 m, and the power of the distance with which that falls.
_POWER_DBM, _LOSS_EXPONENT = -58.0, 1.7
#: The standard deviation of the gateways' gains.
_GAIN_DB = 2.0
#: Shadowing belongs to the place: its standard deviation, and the distance over which it changes.
_SHADOWING_DB, _SHADOWING_M, _WAVES = 3.3, 2.5, 24
#: Each packet fades anew. This is the Rice factor: the power of the steady part over that of the echoes.
_RICE_FACTOR = 3.0
#: A weaker packet is not reported, nor is this share of the others.
_SENSITIVITY_DBM, _MISSED_SHARE = -97.0, 0.1
#: No gain, shadow or fade lifts a level by more than this.
_MOST_LIFT_DB = 15.0


class Gateways:
    """The levels at a site's gateways. Their gains and shadows are the same for the same seed."""

    def __init__(self, site: Site, surroundings: Surroundings, seed: int) -> None:
        self._site, self._surroundings, self._seed = site, surroundings, seed

    def measure(
        self, anchor: int, tag_m: np.ndarray, power_db: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the packets (row,) that a gateway reports, as indices into `tag_m` (packet, xyz), and their levels.

        `power_db` (packet,) is each tag's power against the usual one.
        """
        site, own_rng = self._site, np.random.default_rng([self._seed, anchor])
        distance_m = np.linalg.norm(tag_m - site.positions_m[anchor], axis=1).clip(0.3)
        level_dbm = _POWER_DBM + power_db - 10 * _LOSS_EXPONENT * np.log10(distance_m)
        level_dbm -= self._surroundings.clutter_db(distance_m)
        packet = np.flatnonzero(level_dbm > _SENSITIVITY_DBM - _MOST_LIFT_DB)
        tag_m, count = tag_m[packet], len(packet)
        level_dbm = level_dbm[packet] - least_loss_db(site.building.loss_db(site.path_origins_m[anchor], tag_m))
        # A gain that the site file gives is the true one, and `undo_calibration` adds it.
        level_dbm += own_rng.normal(0, _GAIN_DB) * (site.anchors[anchor].calibration.gain_db == 0)
        level_dbm += _SHADOWING_DB * smooth_fields(own_rng, 1, _WAVES, tag_m.T, _SHADOWING_M)[0]
        field = rng.normal([[_RICE_FACTOR**0.5], [0]], 0.5**0.5, (2, count))
        level_dbm += 10 * np.log10(np.square(field).sum(axis=0) / (_RICE_FACTOR + 1))
        heard = (level_dbm >= _SENSITIVITY_DBM) & (rng.random(count) >= _MISSED_SHARE)
        return packet[heard], level_dbm[heard].round()
