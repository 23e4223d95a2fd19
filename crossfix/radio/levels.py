"""The evidence of received levels (RSSI), and of the anchors that heard nothing.

A level is the tag's power, less the loss over the distance, in the antenna's pattern and through walls. The tag's
power is barely known, so levels mostly count against each other. A gateway's level is all that it measures, and
its gain is learned. The levels that come with IQ, angles or ranges are of other receivers, and are weighed apart.
"""

from collections.abc import Collection
from copy import copy
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from crossfix.radio.cells import Cells
from crossfix.radio.kind import Evidence, Kind
from crossfix.radio.level_map import LevelTables, level_tables
from crossfix.radio.links import Links
from crossfix.radio.propagation import BEHIND_DB, DB_PER_NEPER, POWER_DBM, POWER_SPREAD_DB, spreading_db
from crossfix.shared.columns import run_starts
from crossfix.shared.reports import Joined, Reports
from crossfix.shared.site import Site
from crossfix.shared.site.calibration import ErrorModel

#: A wall's loss is known only to this share: walls differ, and a signal may come through a window or a door beside it.
WALL_ERROR_SHARE = 0.4
#: Rows without a level weigh as this.
USUAL_LEVEL_DBM = -70.0
#: Even a strong packet is missed this often: to a collision, or because the anchor was on another channel.
MISSED_SHARE = 0.15
#: Silence counts from this many anchors: the nearest to the one that heard the tag best.
SILENT_ANCHORS = 8
SILENCE_DB = 4.0
#: The skew of a gateway's errors. With 0.23 it would be that of a single packet's Rayleigh fading alone.
SKEW_PER_DB = 0.1
#: The chance that a tag sends otherwise than is expected: it is of another make, or has been put in a pocket.
OTHER_POWER_SHARE = 0.25
#: Whatever carries a tag can only weaken it, so its power is less sure by this much downwards.
WEAKER_DB = 3.0
_NEIGHBOURS = 64


class LevelModel(NamedTuple):
    """How the levels of one sort of receiver fall and err."""

    #: What they hear of a tag at 1 m, and how far that differs between tags.
    power_dbm: float
    power_spread_db: float
    loss_exponent: float
    wall_loss_factor: float
    behind_db: float
    #: Errors follow a Student's t distribution with this scale, whose density has this power.
    error_db: float
    tail: float
    skew_per_db: float

    @classmethod
    def of_gateways(cls, model: ErrorModel) -> Self:
        """Return that of the receivers which give nothing else. They face no way."""
        falling = model.loss_exponent, model.wall_loss_factor, 0
        return cls(model.power_dbm, model.power_spread_db, *falling, model.level_db, 6, SKEW_PER_DB)


BESIDE_OTHERS = LevelModel(POWER_DBM, POWER_SPREAD_DB, 2, 1, BEHIND_DB, 4.5, 2, 0)


def levels_dbm(reports: Reports) -> np.ndarray:
    """Return (row,) the levels by which rows are weighed."""
    return np.where(np.isfinite(reports.rssi_dbm), reports.rssi_dbm, USUAL_LEVEL_DBM).clip(-150, 30).astype(float)


class LevelKind(Kind):
    """Beside angles and ranges, levels add little but the side of a wall. With no walls, only those of IQ count."""

    measures = ("level",)

    def __init__(self, site: Site) -> None:
        super().__init__(site)
        self._tables = level_tables(site)
        # An anchor that is only an id and a position may be a gateway. Among arrays or aimed anchors it is one.
        stated = np.array(["measures" in each.model_fields_set for each in site.anchors])
        aimed = np.array([any((each.array, each.yaw_deg, each.pitch_deg, each.roll_deg)) for each in site.anchors])
        gateways = np.array([each.measures == ("level",) for each in site.anchors])
        self._may_be_gateway = site.surveyed & (gateways | ~(stated | aimed))
        self._may_be_other = site.surveyed & ~(self._may_be_gateway if aimed.any() else gateways)

    @cached_property
    def _neighbours(self) -> np.ndarray:
        """(anchor, rank): the nearest to each. The planner makes many kinds, and never asks."""
        places_m = self.site.positions_m
        return np.array([np.linalg.norm(places_m - own_m, axis=1).argsort()[:_NEIGHBOURS] for own_m in places_m])

    def locating_rows(self, reports: Reports) -> np.ndarray:
        """Mark (row,) the rows with only a level."""
        return reports.is_level

    def read(self, joined: Joined, model: ErrorModel, up: np.ndarray | None = None) -> list[Evidence]:
        """See `Kind`."""
        reports, found = joined.reports, list[Evidence]()
        alone, listening = reports.is_level, True if up is None else up
        beside = np.isfinite(reports.rssi_dbm) & ~alone & (bool(self.site.building.barriers) | reports.has_iq)
        if beside.any():
            found.append(Levels(BESIDE_OTHERS, *self._links(joined, beside, self._may_be_other & listening)))
        if alone.any():
            links = self._links(joined, alone, self._may_be_gateway & listening)
            found.append(GatewayLevels(LevelModel.of_gateways(model), *links, self._tables))
        return found

    def clear_chance(self, distance_m2: np.ndarray, loss_db: np.ndarray) -> np.ndarray:
        """A level needs no direct path."""
        return np.ones_like(distance_m2)

    def forecast(self, anchor: int, measures: Collection[str], local_m: np.ndarray) -> list[tuple[np.ndarray, float]]:
        """See `Kind`. It takes the tag's power to be known."""
        model = self.site.error_model
        return [(-model.loss_exponent * DB_PER_NEPER * local_m / (np.square(local_m).sum(axis=0) + 1), model.level_db)]

    def _links(self, joined: Joined, rows: np.ndarray, listening: np.ndarray) -> tuple[Links, np.ndarray, Links, int]:
        """Return what `Levels` takes, of some rows (row,) and of the anchors (anchor,) that might have given more."""
        site, reports = self.site, joined.reports
        starts = run_starts(joined.fix[rows], reports.anchor[rows])
        heard = Links(site, joined.fix[rows][starts], reports.anchor[rows][starts], len(joined))
        link = starts.cumsum() - 1
        level_dbm = 10 * np.log10(
            np.bincount(link, np.exp(levels_dbm(reports)[rows] / DB_PER_NEPER)) / np.bincount(link)
        )

        strongest = np.lexsort((-level_dbm, heard.fix))[run_starts(heard.fix)]
        fix, near = heard.fix[strongest], self._neighbours[heard.anchor[strongest]]
        quiet = ~joined.heard(len(site.anchors))[fix[:, None], near] & listening[near]
        place, rank = np.nonzero(quiet & (quiet.cumsum(axis=1) <= SILENT_ANCHORS))
        return heard, level_dbm, Links(site, fix[place], near[place, rank], len(joined)), len(joined)


class Levels(Evidence):
    """The levels (link,) of the anchors that heard each fix, and some of the anchors that did not."""

    def __init__(
        self,
        model: LevelModel,
        links: Links,
        level_dbm: np.ndarray,
        silent: Links,
        fixes: int,
        tables: LevelTables | None = None,
    ) -> None:
        self.links, self._model, self._silent, self._tables = links, model, silent, tables
        self._level_dbm = level_dbm.astype(np.float32)[:, None]
        self._count = np.bincount(links.fix, minlength=fixes).astype(np.float32)[:, None]
        #: What is believed of each fix's tag's power, as single values or (fix, 1).
        self._power_dbm, self._power_db2 = np.array([model.power_dbm, model.power_spread_db**2], np.float32)
        # Receivers differ in sensitivity. All that is known of these ones is that they hear down to here.
        self._weakest_dbm = np.full((fixes, 1), np.inf, np.float32)
        np.minimum.at(self._weakest_dbm, links.fix, self._level_dbm)

    def log_likelihood(self, cells: Cells) -> np.ndarray:
        """See `Evidence`."""
        return self.with_powers(cells)[0]

    def with_powers(self, cells: Cells) -> tuple[np.ndarray, np.ndarray]:
        """Return (fix, cell) the log-likelihood, and the power in dBm that best explains the levels from there."""
        model, heard, silent = self._model, self.links, self._silent
        sent_dbm = self._level_dbm + self._loss_db(cells, heard)
        walls_db = cells.seen_by(heard).loss_db
        if walls_db is None:
            weight, weights = np.float32(1), np.maximum(self._count, 1)
        else:
            weight = 1 / (1 + np.square(walls_db * (model.wall_loss_factor * WALL_ERROR_SHARE / model.error_db)))
            weights = heard.per_fix(weight) + (self._count == 0)
        power_dbm, squares_db2 = best_power(heard, sent_dbm, weight, weights, model.skew_per_db)
        total = -model.tail * heard.per_fix(np.log(1 + squares_db2 * (weight / (2 * model.tail * model.error_db**2))))
        # Wider errors cost a place once and not for each link, since its links mostly pass one wall and err together.
        total += 0.5 * np.log(weights / np.maximum(self._count, 1))
        power_db2 = self._power_db2 + model.error_db**2 / weights
        total += (self._count > 0) * self._log_prior(power_dbm - self._power_dbm, power_db2)
        if len(silent.fix):
            margin_db = (power_dbm - self._weakest_dbm)[silent.fix] - self._loss_db(cells, silent)
            too_weak = 1 / (1 + np.exp(np.minimum(margin_db * (1 / SILENCE_DB), 20)))
            total += silent.per_fix(np.log(MISSED_SHARE + (1 - MISSED_SHARE) * too_weak))
        return total, power_dbm

    def _log_prior(self, above_db: np.ndarray, variance_db2: np.ndarray) -> np.ndarray:
        """Return the log-density of a power that is so far above the expected one."""
        return -2.5 * np.log(1 + above_db * above_db / (4 * variance_db2))

    def _loss_db(self, cells: Cells, links: Links) -> np.ndarray:
        """Return (link, cell)."""
        model, lines = self._model, cells.seen_by(links)
        loss_db = model.loss_exponent * spreading_db(lines.distance_m2 + (2 * cells.wide_m2).take(links.fix, 0))
        if model.behind_db:
            loss_db += model.behind_db * lines.behind
        if lines.loss_db is not None:
            loss_db += model.wall_loss_factor * lines.loss_db
        if self._tables:
            loss_db -= self._tables.extra_db(links.anchor, lines.offset_m, cells.floor[links.fix])
        return loss_db


def best_power(
    links: Links, sent_dbm: np.ndarray, weight: np.ndarray | np.float32, weights: np.ndarray, skew_per_db: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the power (fix, cell) that best fits those that links (link, cell) imply, and each one's squared error.

    With a skew, the square is the deviance of a log-gamma distribution: a fade is likelier than as large a rise.
    """
    if not skew_per_db:
        power_dbm = links.per_fix(weight * sent_dbm) / weights
        return power_dbm, np.square(sent_dbm - power_dbm[links.fix])
    amplitude = np.exp(skew_per_db * sent_dbm.clip(-300, 300))
    mean = links.per_fix(weight * amplitude) / weights + 1e-20
    ratio = amplitude / mean[links.fix]
    return np.log(mean) / skew_per_db, (ratio - 1 - np.log(ratio)) * (2 / skew_per_db**2)


class GatewayLevels(Levels):
    """The levels of receivers that measure nothing else."""

    def support(self, points: Cells) -> np.ndarray:
        """Even one gateway places a tag: near it, with a wide radius."""
        return 2.0 * (self._count > 0)

    def _log_prior(self, above_db: np.ndarray, variance_db2: np.ndarray) -> np.ndarray:
        usual = np.exp(-0.5 * above_db * above_db / (variance_db2 + np.float32(WEAKER_DB**2) * (above_db < 0)))
        wide_db2 = variance_db2 + POWER_SPREAD_DB**2
        other = np.sqrt(variance_db2 / wide_db2) * np.exp(super()._log_prior(above_db, wide_db2))
        return np.log((1 - OTHER_POWER_SHARE) * usual + OTHER_POWER_SHARE * other)

    def given_power(self, power_dbm: np.ndarray, variance_db2: np.ndarray) -> Self:
        """Return the same levels, from tags whose powers (fix,) have been learned."""
        other = copy(self)
        other._power_dbm, other._power_db2 = (each.astype(np.float32)[:, None] for each in (power_dbm, variance_db2))
        return other
