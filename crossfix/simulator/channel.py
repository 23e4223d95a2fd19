"""The radio channel of a site: one fixed room to listen in, or a new room for every fix to train on."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from crossfix.shared.geometry import angles_deg, wrap_deg
from crossfix.shared.reports import Reports
from crossfix.shared.reports.correction import apply_calibration
from crossfix.shared.site import Site
from crossfix.simulator.conditions import SCATTERERS, draw_boards, draw_conditions, draw_scatterers
from crossfix.simulator.paths import random_obstacles, through_furniture, trace
from crossfix.simulator.receiver import SENSITIVITY_DBM, receive

#: Links to a run, which keeps the working set in the processor's cache.
_LINKS_PER_RUN = 512
_MAX_SCATTERERS = 2000
#: In a site with more anchors than this, a tag is heard by about `_HEARD_BY` of them.
_OPEN_SITE_ANCHORS = 16
_HEARD_BY = 10


def _reach_m(site: Site) -> float:
    """Return the distance at which walls, racks and people have swallowed a signal."""
    if len(site.anchors) <= _OPEN_SITE_ANCHORS:
        return np.inf
    apart_m = np.linalg.norm(site.positions_m[:: len(site.anchors) // 16, None] - site.positions_m, axis=2)
    return max(float(np.median(np.sort(apart_m)[:, _HEARD_BY])), 10.0)


def _clutter_db(distance_m: np.ndarray, reach_m: float) -> np.ndarray:
    return 120 * np.clip(distance_m / reach_m - 0.75, 0, 0.75)


def hear_anywhere(
    site: Site, positions_m: np.ndarray, anchor: np.ndarray, channel: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Simulate each fix in a room and on hardware of its own, as the reports are after calibration.

    `positions_m` is (fix, xyz), `anchor` (fix, slot) holds anchors with arrays, and `channel` is (fix, channel).
    Returns IQ (fix, slot, channel, polarization, element), zero where unheard; RSSI without the last axis; and
    `Scenes.traits` (fix, trait).
    """
    iq = np.zeros((*anchor.shape, channel.shape[1], 2, site.element_counts.max()), np.complex64)
    rssi_dbm = np.zeros(iq.shape[:-1], np.float32)
    all_scenes, reach_m = draw_conditions(site, rng, len(anchor)), _reach_m(site)
    scatterer_m, strength_m = draw_scatterers(rng, positions_m, all_scenes)
    for elements_m, members in site_arrays(site):
        links = np.argwhere(np.isin(anchor, members))
        for start in range(0, len(links), _LINKS_PER_RUN):
            fix, slot = links[start : start + _LINKS_PER_RUN].T
            scenes, index = all_scenes[fix], anchor[fix, slot]
            boards = draw_boards(rng, scenes.roughness, len(elements_m))
            anchor_m = site.positions_m[index] + boards.shift_m
            paths = trace(scenes, anchor_m, positions_m[fix], scatterer_m[fix], strength_m[fix])
            scenes = replace(scenes, level_dbm=scenes.level_dbm - _clutter_db(paths.length_m[:, 0], reach_m))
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
    """One room with one set of boards, the same for the same site and seed."""

    def __init__(self, site: Site, seed: int) -> None:
        rng = np.random.default_rng(seed)
        self.site = site
        self._reach_m = _reach_m(site)
        # An ordinary room and decent hardware, not one of the extremes that training must also be ready for.
        scenes = draw_conditions(site, rng, 256)
        self._scene = replace(
            scenes[np.flatnonzero((scenes.roughness < 0.1) & (scenes.permittivity.max(axis=1) < 10))[:1]],
            level_dbm=np.array([-38], np.float32),
            noise_dbm=np.array([-98], np.float32),
            back_lobe=np.array([0.1], np.float32),
            pattern_exponent=np.array([1.5], np.float32),
        )
        roughness = self._scene.roughness.repeat(len(site.anchors))
        self._boards = {
            count: draw_boards(rng, roughness, count) for count in np.unique(site.element_counts).tolist() if count
        }
        low_m, high_m = site.building.tag_box_m
        clusters = int(np.clip(np.prod((high_m - low_m)[:2]) / 50, 1, _MAX_SCATTERERS // SCATTERERS))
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

        `tag`, `sequence` and `time_s` are (packet,) or single values, and `channels` is (channel,) or
        (packet, channel). Only the listed anchors are computed. `rng` gives the noise.
        """
        site, count = self.site, len(positions_m)
        channel = np.broadcast_to(channels, (count, np.shape(channels)[-1]))
        parts = [Reports.build(site, 0)]
        for anchor in range(len(site.anchors)) if anchors is None else anchors:
            distance_m = np.linalg.norm(positions_m - site.positions_m[anchor], axis=1)
            free_dbm = self._scene.level_dbm - _clutter_db(distance_m, self._reach_m) - 20 * np.log10(distance_m + 0.01)
            near = np.flatnonzero(free_dbm > SENSITIVITY_DBM)
            measure = self._phasors if site.element_counts[anchor] else self._range_and_azimuth
            for start in range(0, len(near), _LINKS_PER_RUN):
                packet = near[start : start + _LINKS_PER_RUN]
                link, columns = measure(anchor, positions_m[packet], channel[packet], rng)
                parts.append(Reports.build(site, len(link), anchor=anchor, sequence=packet[link], **columns))
        reports = Reports.concat(parts)
        reports = reports[np.argsort(reports.sequence, kind="stable")]
        packet = reports.sequence
        # Whatever the site's calibration takes away is put in first.
        unit = apply_calibration(site, replace(reports, iq=np.ones_like(reports.iq), range_m=np.zeros(len(packet))))
        return replace(
            reports,
            tag=np.broadcast_to(np.asarray(tag, object), count)[packet],
            sequence=np.broadcast_to(np.asarray(sequence, np.int64), count)[packet],
            time_s=np.broadcast_to(np.asarray(time_s, np.float64), count)[packet],
            iq=reports.iq / np.where(unit.iq == 0, 1, unit.iq),
            range_m=(reports.range_m - unit.range_m).astype(np.float32),
            truth_m=np.asarray(positions_m, np.float64)[packet],
        )

    def _phasors(
        self, anchor: int, tag_m: np.ndarray, channel: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """Return each row's index into `tag_m` (link, xyz), and the rows' columns."""
        site, same = self.site, np.zeros(len(tag_m), int)
        elements_m = site.elements_m[anchor]
        scenes, boards = self._scene[same], self._boards[len(elements_m)][same + anchor]
        anchor_m = site.positions_m[anchor] + boards.shift_m
        apart_m2 = ((tag_m[:, None] - self._scatterer_m) ** 2).sum(axis=2)
        nearest = np.argpartition(apart_m2, SCATTERERS - 1)[:, :SCATTERERS]
        paths = trace(scenes, anchor_m, tag_m, self._scatterer_m[nearest], self._strength_m[nearest])
        scenes = replace(scenes, level_dbm=scenes.level_dbm - _clutter_db(paths.length_m[:, 0], self._reach_m))
        weakening = through_furniture(paths, site.furniture, anchor_m, tag_m)
        iq, rssi_dbm = receive(
            paths, weakening, scenes, boards, site.rotations[same + anchor], elements_m, channel, rng
        )
        link, packet, port = rows = np.nonzero(rssi_dbm >= SENSITIVITY_DBM)
        return link, {
            "channel": channel[link, packet],
            "polarization": port + 1,
            "rssi_dbm": rssi_dbm[rows].round(),
            "iq": np.pad(iq[rows], ((0, 0), (0, site.element_counts.max() - len(elements_m)))),
        }

    def _range_and_azimuth(
        self, anchor: int, tag_m: np.ndarray, channel: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """The same for an anchor with no array. Its errors have heavy tails, and an echo only lengthens a range."""
        count = len(tag_m)
        offset_m = (tag_m - self.site.positions_m[anchor]) @ self.site.rotations[anchor]
        echo_m = rng.exponential(1, count) * (rng.random(count) < 0.1)
        return np.arange(count), {
            "range_m": np.linalg.norm(offset_m, axis=1) + rng.normal(0, 0.1, count) + echo_m,
            "azimuth_deg": wrap_deg(angles_deg(offset_m)[0] + 3 * rng.standard_t(4, count)),
        }
