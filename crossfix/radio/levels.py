"""The evidence of received levels (RSSI), and of the anchors that heard nothing.

A level is the tag's power, less the loss over the distance, in the antenna's pattern and through walls. The tag's
power is barely known, so levels mostly count against each other.
"""

import numpy as np

from crossfix.radio.cells import Cells
from crossfix.radio.kind import Evidence, Kind
from crossfix.radio.links import Links
from crossfix.radio.propagation import POWER_DBM, POWER_SPREAD_DB, path_loss_db
from crossfix.shared.columns import run_starts
from crossfix.shared.reports import Joined, Reports
from crossfix.shared.site import Site
from crossfix.shared.site.calibration import ErrorModel

#: The scale of a level's error, which follows a Student's t distribution.
LEVEL_ERROR_DB = 4.5
#: A wall's loss is known only to this share: walls differ, and a signal may come through a window or a door beside it.
WALL_ERROR_SHARE = 0.4
#: Rows without a level weigh as this.
USUAL_LEVEL_DBM = -70.0
#: Even a strong packet is missed this often: to a collision, or because the anchor was on another channel.
MISSED_SHARE = 0.15
#: Silence counts from this many anchors: the nearest to the one that heard the tag best.
SILENT_ANCHORS = 8
SILENCE_DB = 4.0
_NEIGHBOURS = 64


def levels_dbm(reports: Reports) -> np.ndarray:
    """Return (row,) the levels by which rows are weighed."""
    return np.where(np.isfinite(reports.rssi_dbm), reports.rssi_dbm, USUAL_LEVEL_DBM).clip(-150, 30).astype(float)


class LevelKind(Kind):
    """Beside angles and ranges, levels add little but the side of a wall. With no walls, only those of IQ count."""

    def __init__(self, site: Site) -> None:
        super().__init__(site)
        self._neighbours = np.array(
            [np.linalg.norm(site.positions_m - own_m, axis=1).argsort()[:_NEIGHBOURS] for own_m in site.positions_m]
        )

    def read(self, joined: Joined, model: ErrorModel, up: np.ndarray | None = None) -> list[Evidence]:
        """See `Kind`."""
        site, reports = self.site, joined.reports
        rows = np.isfinite(reports.rssi_dbm) & (bool(site.building.barriers) | reports.has_iq)
        if not rows.any():
            return []
        starts = run_starts(joined.fix[rows], reports.anchor[rows])
        heard = Links(site, joined.fix[rows][starts], reports.anchor[rows][starts], len(joined))
        link = starts.cumsum() - 1
        level_dbm = 10 * np.log10(np.bincount(link, 10 ** (levels_dbm(reports)[rows] / 10)) / np.bincount(link))

        strongest = np.lexsort((-level_dbm, heard.fix))[run_starts(heard.fix)]
        fix, near = heard.fix[strongest], self._neighbours[heard.anchor[strongest]]
        listening = site.surveyed if up is None else site.surveyed & up
        quiet = ~joined.heard(len(site.anchors))[fix[:, None], near] & listening[near]
        place, rank = np.nonzero(quiet & (quiet.cumsum(axis=1) <= SILENT_ANCHORS))
        return [Levels(heard, level_dbm, Links(site, fix[place], near[place, rank], len(joined)), len(joined))]


class Levels(Evidence):
    """The levels (link,) of the anchors that heard each fix, and some of the anchors that did not."""

    def __init__(self, links: Links, level_dbm: np.ndarray, silent: Links, fixes: int) -> None:
        self.links, self._silent = links, silent
        self._level_dbm = level_dbm.astype(np.float32)[:, None]
        self._count = np.bincount(links.fix, minlength=fixes).astype(np.float32)[:, None]
        # Receivers differ in sensitivity. All that is known of these ones is that they hear down to here.
        self._weakest_dbm = np.full((fixes, 1), np.inf, np.float32)
        np.minimum.at(self._weakest_dbm, links.fix, self._level_dbm)

    def log_likelihood(self, cells: Cells) -> np.ndarray:
        """See `Evidence`."""
        heard, silent = self.links, self._silent
        sent_dbm = self._level_dbm + _path_loss_db(cells, heard)
        walls_db = cells.seen_by(heard).loss_db
        if walls_db is None:
            weight, weights = np.float32(1), np.maximum(self._count, 1)
        else:
            weight = 1 / (1 + np.square(walls_db * (WALL_ERROR_SHARE / LEVEL_ERROR_DB)))
            weights = heard.per_fix(weight) + (self._count == 0)
        power_dbm = heard.per_fix(weight * sent_dbm) / weights
        error_db = sent_dbm - power_dbm[heard.fix]
        total = -2 * heard.per_fix(np.log(1 + error_db * error_db * (weight / (4 * LEVEL_ERROR_DB**2))))
        # Wider errors cost a place once and not for each link, since its links mostly pass one wall and err together.
        total += 0.5 * np.log(weights / np.maximum(self._count, 1))
        total -= (self._count > 0) * 2.5 * np.log(1 + np.square(power_dbm - POWER_DBM) / (4 * POWER_SPREAD_DB**2))
        if len(silent.fix):
            margin_db = (power_dbm - self._weakest_dbm)[silent.fix] - _path_loss_db(cells, silent)
            too_weak = 1 / (1 + np.exp(np.minimum(margin_db * (1 / SILENCE_DB), 20)))
            total += silent.per_fix(np.log(MISSED_SHARE + (1 - MISSED_SHARE) * too_weak))
        return total


def _path_loss_db(cells: Cells, links: Links) -> np.ndarray:
    """Return (link, cell)."""
    lines = cells.seen_by(links)
    return path_loss_db(lines.distance_m2 + 2 * cells.wide_m2[links.fix], lines.behind, lines.loss_db)
