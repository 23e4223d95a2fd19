"""Stretching a survey over the whole site.

A surveyed link is a plane wave from the true direction, times whatever the room and the hardware did to it. Steering
the wave elsewhere and keeping the rest gives a fix at a new place with real errors. So the network never meets the
same place twice, and has no points to memorise. The echoes off a wall beside the anchor are moved along with the wave.
"""

import numpy as np
from scipy.spatial import KDTree

from crossfix.models.tuples.batches import ROWS, TrainingFixes
from crossfix.models.tuples.simulation import nearest_anchors
from crossfix.radio.echoes import near_waves
from crossfix.radio.enclosure import Enclosure, anchor_enclosures, enclosures
from crossfix.shared.columns import rank_in_run, run_starts
from crossfix.shared.geometry import WAVENUMBER_RAD_M, phasor
from crossfix.shared.reports import POLARIZATIONS, Joined, Reports
from crossfix.shared.site import Site
from crossfix.simulator.conditions import TRAITS, amplitude, complex_normal, normal, uniform
from crossfix.survey.points import point_of

#: A new fix lies about this far from a surveyed point, or with some chance anywhere.
SHIFT_M, ANYWHERE_SHARE = 0.3, 0.15
#: It borrows the links that were surveyed nearest to a place about this far from its own.
JITTER_M = 0.2
#: A link of another anchor must be nearer than the anchor's own by this much, on average.
LOYALTY_M = 0.4
#: In that, walls on the way count as this far for each decibel.
WALL_M_PER_DB = 0.3
#: A step to one side changes the phase of the echoes against the direct wave.
SPIN_RAD = 1.1
#: The most noise that is added, as a share of the amplitude, and how much tags differ in power.
NOISE_SHARE, POWER_DB = 0.25, 2.0
#: Furniture moves, so this share of the links is blocked by up to this much, which leaves an echo off a wall to
#: compete.
BLOCKED_SHARE, BLOCKED_DB = 0.13, 25
#: With this many points, an anchor's own usual distortion counts as much as that of all anchors with its array.
POINTS_TO_TRUST = 20


class SurveySampler:
    """A source of fixes that are made from surveyed links."""

    def __init__(self, site: Site, walled: dict[int, Enclosure], joined: Joined, rng: np.random.Generator) -> None:
        """`walled` holds the surfaces around the anchors whose near walls were found in the survey."""
        self._site, self._walled, self._rng = site, walled, rng
        self._headings = anchor_enclosures(site).heading
        #: (anchor,): the same number for anchors with the same array.
        self._array = np.unique([digest.hex() for digest in site.array_ids], return_inverse=True)[1]
        self._elements_m = np.zeros((len(site.anchors), site.element_counts.max(), 2), np.float32)
        for anchor in np.flatnonzero(site.element_counts):
            self._elements_m[anchor, : site.element_counts[anchor]] = site.elements_m[anchor]

        truth_m, point = joined.truth_m, point_of(site, joined.truth_m)
        self._fixes = np.argsort(point, kind="stable")
        self._first, self._count = np.flatnonzero(run_starts(point[self._fixes])), np.bincount(point)
        self._points_m = truth_m[self._fixes[self._first]]

        rows = np.flatnonzero(joined.reports.has_iq)
        key = joined.fix[rows] * len(site.anchors) + joined.reports.anchor[rows]
        order = np.lexsort((rng.random(len(rows)), key))
        order = order[rank_in_run(key[order]) < ROWS]
        reports, key = joined.reports[rows[order]], key[order]
        link, row = run_starts(key).cumsum() - 1, rank_in_run(key)
        #: (fix, anchor): an index into the tables below, whose last entry is a link that was not heard.
        self._link = np.full((len(joined), len(site.anchors)), -1, np.int32)
        self._link.flat[key] = link

        def table(column: np.ndarray) -> np.ndarray:
            padded = np.zeros((link[-1] + 2, ROWS, *column.shape[1:]), column.dtype)
            padded[link, row] = column
            return padded

        wave, loss_db = self._free_space(truth_m[key // len(site.anchors)], reports.anchor, reports.channel[:, None])
        iq = reports.iq / np.sqrt((np.abs(reports.iq) ** 2).mean(axis=1, keepdims=True))
        tag_m = truth_m[key // len(site.anchors)]
        steady = self._steady(tag_m, reports.anchor, reports.channel, reports.polarization, wave[:, 0])
        residual = iq * wave[:, 0].conj()
        residual *= phasor(-np.angle(np.vecdot(steady, residual)))[:, None]
        #: (anchor, polarization, element), of unit length: what each board does to a wave.
        self._usual = _usual_distortion(self._array, reports, residual, steady, point[joined.fix[rows[order]]])
        usual = self._usual[reports.anchor, reports.polarization] * steady
        direct = (np.vecdot(usual, residual) / np.vecdot(usual, usual).real.clip(1e-9))[:, None]
        self._direct = table(direct * (residual != 0))
        self._echoes = table((residual - direct * usual) * (residual != 0))
        self._level_dbm = table(reports.rssi_dbm + loss_db[:, 0])
        self._channel, self._polarization = table(reports.channel), table(reports.polarization)

    def _offsets_m(self, position_m: np.ndarray, anchor: np.ndarray) -> np.ndarray:
        """Return positions (..., xyz) in the frames of anchors (...)."""
        site = self._site
        return ((position_m - site.positions_m[anchor])[..., None, :] @ site.rotations[anchor])[..., 0, :]

    def _likeness_m(self, position_m: np.ndarray, anchor: np.ndarray) -> np.ndarray:
        """Place links (link,) in a space (link, 4) where those with the same direction, length and walls are close."""
        loss_db = self._site.building.loss_db(self._site.path_origins_m[anchor], position_m)
        return np.column_stack([self._offsets_m(position_m, anchor), WALL_M_PER_DB * loss_db])

    def _free_space(
        self, position_m: np.ndarray, anchor: np.ndarray, channel: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return plane waves (..., row, element) on channels (..., row), and their path loss (..., 1) in dB."""
        offset_m = self._offsets_m(position_m, anchor)
        distance_m = np.linalg.norm(offset_m, axis=-1, keepdims=True) + 1e-3
        lead_m = (offset_m / distance_m)[..., None, 1:] @ self._elements_m[anchor].mT
        return phasor((WAVENUMBER_RAD_M[channel][..., None] * lead_m).astype(np.float32)), 20 * np.log10(distance_m)

    def _steady(
        self, tag_m: np.ndarray, anchor: np.ndarray, channel: np.ndarray, polarization: np.ndarray, wave: np.ndarray
    ) -> np.ndarray:
        """Return the factors (row, element) by which near walls change plane waves (row, element)."""
        factors = np.ones_like(wave)
        for walled, around in self._walled.items():
            own, count = anchor == walled, self._site.element_counts[walled]
            echoed = near_waves(self._site, walled, around, tag_m[own], channel[own], polarization[own])
            factors[own, :count] = echoed * wave[own, :count].conj()
        return factors

    def _donors(self, position_m: np.ndarray, anchor: np.ndarray) -> np.ndarray:
        """Pick for each link (fix, slot) the most alike that was surveyed, by its anchor or one with the same array."""
        rng = self._rng
        wanted_m = position_m[:, None] + JITTER_M * rng.normal(size=(*anchor.shape, 3))
        own_m, point = KDTree(self._points_m).query(wanted_m)
        donor = anchor.copy()
        near = nearest_anchors(self._site, self._points_m)
        for array in np.unique(self._array[near]):
            points, slots = np.nonzero(self._array[near] == array)
            anchors, links = near[points, slots], self._array[anchor] == array
            tree = KDTree(self._likeness_m(self._points_m[points], anchors))
            other_m, other = tree.query(self._likeness_m(wanted_m[links], anchor[links]))
            better = other_m + LOYALTY_M * (0.3 + rng.exponential(0.7, len(other))) < own_m[links]
            point[links] = np.where(better, points[other], point[links])
            donor[links] = np.where(better, anchors[other], anchor[links])
        packet = (rng.random(anchor.shape) * self._count[point]).astype(int)
        return self._link[self._fixes[self._first[point] + packet], donor]

    def _blocked(
        self, iq: np.ndarray, position_m: np.ndarray, anchor: np.ndarray, channel: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Weaken links (link, row, element), and add an echo. Also return the change of level (link, row) in dB."""
        rng, count = self._rng, len(iq)
        around = enclosures(self._site.building, position_m, self._headings[anchor])
        wall = np.arange(count), *rng.integers(2, size=(2, count))
        aside_m = 2 * around.clearance_m[wall] * around.normals[wall]
        image_m = position_m + np.column_stack([aside_m.real, aside_m.imag, np.zeros(count)])
        echo = amplitude(uniform(rng, -18, -6, count, 1, 1)) * complex_normal(rng, *channel.shape, 1)
        iq = iq * amplitude(uniform(rng, -BLOCKED_DB, -3, count, 1, 1))
        iq += echo * self._free_space(image_m, anchor, channel)[0] * (iq != 0)
        return iq, 10 * np.log10((np.abs(iq) ** 2).sum(axis=2) / (iq != 0).sum(axis=2).clip(1) + 1e-9)

    def draw(self, count: int) -> TrainingFixes:
        """Make fixes, most of them near the surveyed points. Every point has the same say."""
        rng, building = self._rng, self._site.building
        position_m = self._points_m[rng.integers(len(self._points_m), size=count)]
        floor = building.floor_of(position_m[:, 2])
        position_m = np.clip(position_m + SHIFT_M * rng.normal(size=(count, 3)), *building.tag_box_m)
        position_m[:, 2] = position_m[:, 2].clip(*building.tag_heights_m[floor].T)
        anywhere = (rng.random(count) < ANYWHERE_SHARE) | ~building.on_slab(position_m, floor)
        position_m[anywhere] = building.anywhere_m(rng, int(anywhere.sum()))
        anchor = nearest_anchors(self._site, position_m)
        link = self._donors(position_m, anchor)
        direct, channel, polarization = self._direct[link], self._channel[link], self._polarization[link]
        wave, loss_db = self._free_space(position_m[:, None], anchor, channel)
        tag_m, hearing = position_m.repeat(channel[0].size, axis=0), anchor.repeat(ROWS)
        steady = self._steady(tag_m, hearing, channel.ravel(), polarization.ravel(), wave.reshape(len(tag_m), -1))
        residual = direct * self._usual[anchor[..., None], polarization] * steady.reshape(wave.shape)
        residual += self._echoes[link] * phasor(SPIN_RAD * normal(rng, *anchor.shape, 1, 1))
        residual += NOISE_SHARE * rng.random((count, 1, 1, 1), np.float32) * complex_normal(rng, *residual.shape)
        gain_db = POWER_DB * normal(rng, count, 1, 1) + normal(rng, *anchor.shape, 1) + normal(rng, *channel.shape) / 2
        rssi_dbm = self._level_dbm[link] - loss_db + gain_db
        iq = residual * wave * (direct != 0)
        fix, _ = links = np.nonzero(rng.random(anchor.shape) < BLOCKED_SHARE)
        iq[links], change_db = self._blocked(iq[links], position_m[fix], anchor[links], channel[links])
        rssi_dbm[links] += change_db
        return TrainingFixes(
            position_m, anchor, iq, channel, polarization, rssi_dbm, np.zeros((count, TRAITS)), np.ones(count)
        )


def _usual_distortion(
    array: np.ndarray, reports: Reports, residual: np.ndarray, steady: np.ndarray, point: np.ndarray
) -> np.ndarray:
    """Average de-steered rows (row, element), taken at points (row,), into (anchor, polarization, element).

    `steady` is what near walls do to each. Anchors with the same number in `array` (anchor,) help each other.
    """

    def unit(vectors: np.ndarray) -> np.ndarray:
        return vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + np.float32(1e-9))

    anchors = len(array)
    own, alike = np.zeros((2, anchors, len(POLARIZATIONS), residual.shape[1]), np.complex64)
    power = np.full(own.shape, 1e-9, np.float32)
    np.add.at(own, (reports.anchor, reports.polarization), residual * steady.conj())
    np.add.at(power, (reports.anchor, reports.polarization), np.abs(steady) ** 2)
    own *= power.mean(axis=-1, keepdims=True) / power
    np.add.at(alike, array, own)
    points = np.bincount(np.unique(point * anchors + reports.anchor) % anchors, minlength=anchors)
    return unit(unit(own) * (points / POINTS_TO_TRUST).astype(np.float32)[:, None, None] + unit(alike[array]))
