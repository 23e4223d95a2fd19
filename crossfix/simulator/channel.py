"""The radio channel of a site: one fixed building to listen in, or a new one for every fix to train on.

Both go the same way: `Surroundings.trace` finds a link's paths, furniture weakens them, and `receive` makes IQ of them.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from crossfix.shared.reports import NO_SEQUENCE, Reports
from crossfix.shared.site import Site
from crossfix.simulator import tags
from crossfix.simulator.angles_and_ranges import AnglesAndRanges
from crossfix.simulator.conditions import (
    SCATTERERS,
    draw_boards,
    draw_conditions,
    draw_scatterers,
    ordinary_conditions,
    with_taped_poses,
    with_taped_walls,
)
from crossfix.simulator.gateways import Gateways
from crossfix.simulator.miscalibration import undo_calibration
from crossfix.simulator.paths import random_obstacles, through_furniture
from crossfix.simulator.receiver import SENSITIVITY_DBM, receive
from crossfix.simulator.surroundings import Surroundings, least_loss_db

#: Links to a run, which keeps the working set in the processor's cache.
_LINKS_PER_RUN = 512
#: A fixed building has a cluster of scatterers to this much floor, up to a number that is quick to search.
_CLUSTER_AREA_M2, _MAX_CLUSTERS = 50, 400


def hear_anywhere(
    site: Site,
    positions_m: np.ndarray,
    anchor: np.ndarray,
    channel: np.ndarray,
    rng: np.random.Generator,
    dipole_share: float = 0.0,
    taped: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Simulate each fix with furniture, surfaces and hardware of its own, as the reports are after calibration.

    `positions_m` (fix, xyz) may lie outside. `anchor` (fix, slot) holds anchors with arrays, or -1 for none, and
    `channel` is (fix, channel). `dipole_share` of the tags are dipoles that point anywhere; the rest send every way.
    `taped` (fix,) marks the fixes whose anchors and walls are as far off the site file as a tape measure leaves them.
    Returns IQ (fix, slot, channel, polarization, element), zero where unheard; RSSI without the last axis; and
    `Conditions.traits` (fix, trait).
    """
    iq = np.zeros((*anchor.shape, channel.shape[1], 2, site.element_counts.max()), np.complex64)
    rssi_dbm = np.zeros(iq.shape[:-1], np.float32)
    all_scenes, surroundings = draw_conditions(site, rng, len(anchor)), Surroundings(site)
    if taped is not None:
        all_scenes = with_taped_walls(all_scenes, taped, rng)
    if dipole_share:
        all_scenes = tags.with_antennas(all_scenes, rng.random((len(anchor), 4)), positions_m, dipole_share)
    scatterer_m, strength_m = draw_scatterers(rng, positions_m, all_scenes)
    for elements_m, members in site_arrays(site):
        links = np.argwhere(np.isin(anchor, members))
        for start in range(0, len(links), _LINKS_PER_RUN):
            fix, slot = links[start : start + _LINKS_PER_RUN].T
            scenes, index = all_scenes[fix], anchor[fix, slot]
            boards = with_taped_poses(draw_boards(rng, scenes, len(elements_m)), scenes, rng)
            anchor_m = site.positions_m[index] + boards.shift_m
            paths, scenes = surroundings.trace(
                scenes, index, anchor_m, positions_m[fix], scatterer_m[fix], strength_m[fix]
            )
            weakening = random_obstacles(paths, scenes, rng)
            iq[fix, slot, ..., : len(elements_m)], rssi_dbm[fix, slot] = receive(
                paths, weakening, scenes, boards, site.rotations[index], elements_m, channel[fix], rng
            )
    iq[rssi_dbm < SENSITIVITY_DBM] = 0
    return iq, rssi_dbm, all_scenes.traits


def site_arrays(site: Site) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return each distinct array (element, yz) of a site, with the indices of the anchors that have it."""
    members: dict[bytes, list[int]] = {}
    for anchor in np.flatnonzero(site.element_counts).tolist():
        members.setdefault(site.elements_m[anchor].tobytes(), []).append(anchor)
    return [(site.elements_m[anchors[0]], np.array(anchors)) for anchors in members.values()]


class Room:
    """One room or building with one set of boards, the same for the same site and seed."""

    def __init__(self, site: Site, seed: int) -> None:
        rng = np.random.default_rng(seed)
        self.site, self._seed = site, seed
        self._surroundings, self._without_array = Surroundings(site), AnglesAndRanges(site, seed)
        self._gateways = Gateways(site, self._surroundings, seed)
        self._is_gateway = np.array([each.is_gateway for each in site.anchors])
        self._scene = ordinary_conditions(site, rng)
        scenes = self._scene[np.zeros(len(site.anchors), int)]
        self._boards = {
            count: draw_boards(rng, scenes, count) for count in np.unique(site.element_counts).tolist() if count
        }
        low_m, high_m = site.building.tag_box_m
        floor_space_m2 = np.prod((high_m - low_m)[:2]) * len(site.building.levels_m)
        clusters = int(np.clip(floor_space_m2 / _CLUSTER_AREA_M2, 1, _MAX_CLUSTERS))
        scatterer_m, strength_m = draw_scatterers(rng, site.building.anywhere_m(rng, clusters), self._scene)
        self._scatterer_m, self._strength_m = scatterer_m.reshape(-1, 3), strength_m.reshape(-1, 2)

    def hear(
        self,
        tag: ArrayLike,
        sequence: ArrayLike,
        time_s: ArrayLike,
        positions_m: np.ndarray,
        rng: np.random.Generator,
        anchors: Sequence[int] | None = None,
        channels: ArrayLike = (37, 38, 39),
    ) -> Reports:
        """Return the uncalibrated reports of packets sent from `positions_m` (packet, xyz), in order of packet.

        `tag`, `sequence` and `time_s` are (packet,) or single values. `channels`, for the anchors with arrays, is
        (channel,) or (packet, channel). Only the listed anchors are computed. `rng` gives the noise. Gateways
        pass on no sequence.
        """
        site, count, positions_m = self.site, len(positions_m), np.asarray(positions_m, np.float64)
        tag, sequence, time_s = (
            np.broadcast_to(np.asarray(column, dtype), count)
            for column, dtype in ((tag, object), (sequence, np.int64), (time_s, np.float64))
        )
        channel = np.broadcast_to(channels, (count, np.shape(channels)[-1]))
        draws = tags.tag_draws(tag, self._seed)
        nearest = self._nearest_scatterers(positions_m) if self._boards else np.zeros((count, 0), int)
        parts = [Reports.build(site, 0)]  # Until the rows are sorted, `sequence` holds each one's packet.
        for anchor in range(len(site.anchors)) if anchors is None else anchors:
            if self._is_gateway[anchor]:
                packet, level_dbm = self._gateways.measure(anchor, positions_m, tags.power_db(draws), rng)
                parts.append(Reports.build(site, len(packet), anchor=anchor, sequence=packet, rssi_dbm=level_dbm))
                continue
            near, level_dbm, barriers_db = self._within_reach(anchor, positions_m, tags.power_db(draws))
            for start in range(0, len(near), _LINKS_PER_RUN):
                run = slice(start, start + _LINKS_PER_RUN)
                packet = near[run]
                tag_m = positions_m[packet]
                if site.element_counts[anchor]:
                    link, columns = self._phasors(anchor, tag_m, draws[packet], nearest[packet], channel[packet], rng)
                else:
                    link, columns = self._without_array.measure(
                        anchor, tag_m, time_s[packet], sequence[packet], level_dbm[run], barriers_db[run], rng
                    )
                parts.append(Reports.build(site, len(link), anchor=anchor, sequence=packet[link], **columns))
        reports = Reports.concat(parts)
        reports = reports[np.argsort(reports.sequence, kind="stable")]
        packet = reports.sequence
        sequence = np.where(self._is_gateway[reports.anchor], NO_SEQUENCE, sequence[packet])
        reports = replace(
            reports, tag=tag[packet], sequence=sequence, time_s=time_s[packet], truth_m=positions_m[packet]
        )
        return undo_calibration(site, reports)

    def _within_reach(
        self, anchor: int, tag_m: np.ndarray, power_db: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the packets (link,) that an anchor may hear, their levels with nothing in the way, and what is."""
        building, origin_m = self.site.building, self.site.path_origins_m[anchor]
        distance_m = np.linalg.norm(tag_m - self.site.positions_m[anchor], axis=1) + 0.01
        spreading_db = 20 * np.log10(distance_m) + self._surroundings.clutter_db(distance_m)
        level_dbm = self._scene.level_dbm + power_db - spreading_db
        near = np.flatnonzero(level_dbm > SENSITIVITY_DBM)
        barriers_db = building.loss_db(origin_m, tag_m[near])
        heard = level_dbm[near] - least_loss_db(barriers_db) > SENSITIVITY_DBM
        return near[heard], level_dbm[near[heard]], barriers_db[heard]

    def _nearest_scatterers(self, tag_m: np.ndarray) -> np.ndarray:
        """Return the scatterers (packet, scatterer) that are nearest to tags (packet, xyz)."""
        nearest = np.empty((len(tag_m), SCATTERERS), int)
        for start in range(0, len(tag_m), _LINKS_PER_RUN):
            run = slice(start, start + _LINKS_PER_RUN)
            apart_m2 = sum((tag_m[run, axis, None] - self._scatterer_m[:, axis]) ** 2 for axis in range(3))
            nearest[run] = np.argpartition(apart_m2, SCATTERERS - 1)[:, :SCATTERERS]
        return nearest

    def _phasors(
        self,
        anchor: int,
        tag_m: np.ndarray,
        draws: np.ndarray,
        scatterer: np.ndarray,
        channel: np.ndarray,
        rng: np.random.Generator,
    ) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """Return each row's index into `tag_m` (link, xyz), and the rows' columns."""
        site, index = self.site, np.full(len(tag_m), anchor)
        elements_m = site.elements_m[anchor]
        scenes = tags.with_antennas(self._scene[np.zeros_like(index)], draws, tag_m, tags.DIPOLE_SHARE)
        scenes = replace(scenes, level_dbm=scenes.level_dbm + tags.power_db(draws))
        boards = self._boards[len(elements_m)][index]
        anchor_m = site.positions_m[anchor] + boards.shift_m
        paths, scenes = self._surroundings.trace(
            scenes, index, anchor_m, tag_m, self._scatterer_m[scatterer], self._strength_m[scatterer]
        )
        weakening = through_furniture(paths, site.furniture, anchor_m, tag_m)
        iq, rssi_dbm = receive(paths, weakening, scenes, boards, site.rotations[index], elements_m, channel, rng)
        link, sent, port = rows = np.nonzero(rssi_dbm >= SENSITIVITY_DBM)
        return link, {
            "channel": channel[link, sent],
            "polarization": port + 1,
            "rssi_dbm": rssi_dbm[rows].round(),
            "iq": np.pad(iq[rows], ((0, 0), (0, site.element_counts.max() - len(elements_m)))),
        }
