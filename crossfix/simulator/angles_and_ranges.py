"""Anchors that report finished angles or ranges in place of IQ.

Their firmware is unknown, so the errors are drawn from a statistical model and not from traced paths.
"""

import numpy as np

from crossfix.radio.angles import AZIMUTH, ELEVATION
from crossfix.radio.propagation import effective_loss_db, past_barriers
from crossfix.radio.ranges import RANGE
from crossfix.shared.geometry import wrap_deg
from crossfix.shared.site import Site
from crossfix.simulator.fields import smooth_fields
from crossfix.simulator.receiver import SENSITIVITY_DBM
from crossfix.simulator.surroundings import least_loss_db
from crossfix.simulator.tags import scatter

#: An anchor that ranges has the bandwidth to pick out the first path, so its errors are small and new in each packet.
_RANGE_ERROR_M, _RANGED_ANGLE_ERROR_DEG = 0.1, 3.0
#: Student's t with this many degrees of freedom gives the angles' errors their heavy tails.
_TAIL_DEGREES = 4
#: Now and then it takes an echo for the first path, which only ever lengthens a range.
_ECHO_SHARE, _ECHO_EXCESS_M = 0.1, 1.0
#: A wall delays what passes through it: 20 cm of concrete (18 dB) by about 0.3 m.
_DELAY_M_PER_DB = 0.017

#: An anchor that gives only angles is narrowband, as u-blox's are. Echoes bend its angles by this much on the
#: boresight and half as much again at the board's edge, for as long as the tag stays in one place.
_LASTING_ERROR_DEG, _EDGE_GROWTH = 6.0, 0.5
_PACKET_ERROR_DEG, _RSSI_ERROR_DB, _FADING_DB = 2.0, 1.5, 3.0
#: A patch antenna is this much less sensitive along its board than on its boresight.
_EDGE_LOSS_DB = 8.0
_DATA_CHANNELS = 37

#: A detour's error of angle. The length that it adds is log-normal: this is its median, and its logarithm's spread.
_DETOUR_ERROR_DEG, _DETOUR_EXCESS_M, _DETOUR_SPREAD = 30.0, 1.5, 0.7

#: A lasting error changes as the tag moves this far, or as people move about for this long.
_LASTS_M, _LASTS_S = 1.5, 20.0
#: Each of an anchor's lasting errors (azimuth, elevation, level, blockage, detour) is a sum of this many waves.
_FIELDS, _WAVES = 5, 12


class AnglesAndRanges:
    """The errors of a site's anchors without arrays. Those that last are the same for the same seed."""

    def __init__(self, site: Site, seed: int) -> None:
        self._site, self._seed = site, seed

    def measure(
        self,
        anchor: int,
        tag_m: np.ndarray,
        time_s: np.ndarray,
        sequence: np.ndarray,
        level_dbm: np.ndarray,
        barriers_db: np.ndarray,
        rng: np.random.Generator,
    ) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """Return the packets (row,) that an anchor reports, as indices into `tag_m` (packet, xyz), and their columns.

        `level_dbm` (packet,) is what it would receive with nothing in the way, and `barriers_db` is what is.
        """
        measures, count = self._site.anchors[anchor].measures, len(tag_m)
        offset_m = (tag_m - self._site.positions_m[anchor]) @ self._site.rotations[anchor]
        distance_m = RANGE.predicted(offset_m.T)
        lasting = self._lasting_errors(anchor, tag_m, time_s)
        bend, fading, blockage, detour = lasting[:2], *lasting[2:]
        # The logistic curve is close to the normal distribution function, so it spreads `blockage` evenly over (0, 1).
        blocked = 1 / (1 + np.exp(-1.7 * blockage)) > past_barriers(effective_loss_db(barriers_db))
        level_dbm = level_dbm - least_loss_db(barriers_db)
        true_deg = (
            np.degrees([AZIMUTH.predicted(offset_m.T), ELEVATION.predicted(offset_m.T)])
            + blocked * _DETOUR_ERROR_DEG * bend
        )

        if "range" in measures:
            excess_m = rng.exponential(_ECHO_EXCESS_M, count) * (rng.random(count) < _ECHO_SHARE)
            excess_m += _DELAY_M_PER_DB * barriers_db + blocked * _DETOUR_EXCESS_M * np.exp(_DETOUR_SPREAD * detour)
            columns = {"range_m": np.maximum(distance_m + excess_m + rng.normal(0, _RANGE_ERROR_M, count), 0.01)}
            azimuth_deg, elevation_deg = true_deg + _RANGED_ANGLE_ERROR_DEG * rng.standard_t(_TAIL_DEGREES, (2, count))
            heard, azimuth_deg = level_dbm >= SENSITIVITY_DBM, wrap_deg(azimuth_deg)
        else:
            off_boresight = 1 - offset_m[:, 0] / (distance_m + 1e-9)  # 0 on it, and 1 along the board.
            level_dbm += _FADING_DB * fading - _EDGE_LOSS_DB * off_boresight + rng.normal(0, _RSSI_ERROR_DB, count)
            # A tag hops, and all anchors hear one packet on one channel.
            columns = {"rssi_dbm": level_dbm.round(), "channel": (_DATA_CHANNELS * scatter(sequence)).astype(int)}
            error_deg = _LASTING_ERROR_DEG * (1 + _EDGE_GROWTH * off_boresight) * bend
            azimuth_deg, elevation_deg = true_deg + error_deg + rng.normal(0, _PACKET_ERROR_DEG, (2, count))
            heard, azimuth_deg = (level_dbm >= SENSITIVITY_DBM) & (offset_m[:, 0] > 0), azimuth_deg.clip(-90, 90)
        if "azimuth" in measures:
            columns["azimuth_deg"] = azimuth_deg
        if "elevation" in measures:
            columns["elevation_deg"] = elevation_deg.clip(-90, 90)
        return np.flatnonzero(heard), {name: column[heard] for name, column in columns.items()}

    def _lasting_errors(self, anchor: int, tag_m: np.ndarray, time_s: np.ndarray) -> np.ndarray:
        """Return standard normal values (field, packet) that vary smoothly with place and time."""
        rng, lengths = np.random.default_rng([self._seed, anchor]), [_LASTS_M, _LASTS_M, _LASTS_M, _LASTS_S]
        return smooth_fields(rng, _FIELDS, _WAVES, np.vstack([tag_m.T, time_s]), lengths)
