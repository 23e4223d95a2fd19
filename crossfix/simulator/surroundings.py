"""What a building does to the links between tags and anchors: where the echoes come from, and what walls take."""

from dataclasses import replace

import numpy as np

from crossfix.radio.enclosure import OPEN_SIDE_M, Enclosure, anchor_enclosures, enclosures
from crossfix.shared.geometry import phasor
from crossfix.shared.site import Site
from crossfix.simulator.conditions import SCATTERERS, Conditions, amplitude
from crossfix.simulator.paths import IMAGES, SIDE_WALLS_MET, Paths, trace

#: Some energy goes round a barrier, by doors, windows and stairwells. Turning corners costs it this much, and it loses
#: only this share of the barrier's decibels. So it outweighs the direct path behind more than 20 dB.
_DETOUR_DB, _DETOUR_LOSS_SHARE = 9.0, 0.55
#: That energy arrives from this many of a link's scatterers, which are moved into the anchor's room, about a point
#: this share of the way to the tag.
_DETOURS, _DETOURS_ALONG = 3, 0.25
#: Studs, pipes and reinforcement make a wall's loss vary by this share, up to this much, over this distance.
_UNEVENNESS, _MAX_UNEVEN_DB, _UNEVEN_OVER_M = 0.35, 4.0, 1.7
#: A wave is slower in a wall than in air, and heavy walls are thick.
_DELAY_RAD_PER_DB = 0.3
#: A path is turned this far short of the wall that reflects it, so that it does not count as passing through.
_SHORT_OF_WALL_M = 0.02

#: A site with more anchors than this to a floor is cluttered, so that a tag is heard by about `_HEARD_BY` of them.
_OPEN_SITE_ANCHORS, _HEARD_BY = 16, 10
#: The shortest reach. Where walls are drawn they do most of the work, and clutter matters only far away.
_MIN_REACH_M, _MIN_REACH_WITH_WALLS_M = 10.0, 30.0
#: Clutter takes nothing up to three quarters of the reach, and 30 dB at the reach: all that a weak link can spare.
_CLUTTER_BEGINS, _CLUTTER_DB_PER_REACH, _MAX_CLUTTER_DB = 0.75, 120.0, 90.0


class Surroundings:
    """A site's rooms and barriers, as its links meet them.

    A link's echoes come off one enclosure: on each side, the farther of the wall of the tag's room and that of the
    anchor's, and the floor and the ceiling that have both between them. Paths within it lose what the walls and slabs
    on their way take.
    """

    def __init__(self, site: Site) -> None:
        self._site, self._building = site, site.building
        self._reach_m = _reach_m(site)
        self._around_anchors = anchor_enclosures(site)

    def clutter_db(self, distance_m: np.ndarray) -> np.ndarray:
        """Return what the racks, machines and people of a large site take from links (...) of some length."""
        return np.clip(_CLUTTER_DB_PER_REACH * (distance_m / self._reach_m - _CLUTTER_BEGINS), 0, _MAX_CLUTTER_DB)

    def trace(
        self,
        scenes: Conditions,
        anchor: np.ndarray,
        anchor_m: np.ndarray,
        tag_m: np.ndarray,
        scatterer_m: np.ndarray,
        strength_m: np.ndarray,
    ) -> tuple[Paths, Conditions]:
        """Return the links' paths, and their scenes with the level and the diffuse echo that are left to each.

        `anchor` (link,) holds indices, and `anchor_m` says where those really are. The other arguments are those of
        `paths.trace`, but count from the site's origin.
        """
        site, building, offset_m = self._site, self._building, tag_m - anchor_m
        scenes = replace(scenes, level_dbm=scenes.level_dbm - self.clutter_db(np.linalg.norm(offset_m, axis=1)))
        at_anchor = self._around_anchors[anchor].seen_from(anchor_m - site.positions_m[anchor])
        at_tag = enclosures(building, tag_m, at_anchor.heading).seen_from(-offset_m)
        as_drawn = _around_both(at_anchor, at_tag, offset_m)
        around, scatterer_m = _as_built(as_drawn, scenes), scatterer_m - anchor_m[:, None]
        around.clearance_m.clip(_SHORT_OF_WALL_M, out=around.clearance_m)
        if not building.barriers:
            return trace(scenes, around, offset_m, scatterer_m, strength_m), scenes

        origin_m = site.path_origins_m[anchor]
        direct_db = building.loss_db(origin_m, tag_m)
        detour = (direct_db > 0)[:, None] & (np.arange(SCATTERERS) < _DETOURS)
        shift_m = origin_m - anchor_m + _DETOURS_ALONG * (tag_m - origin_m) - scatterer_m.mean(axis=1)
        by_anchor_m = _as_built(at_anchor, scenes).confined_m(scatterer_m.swapaxes(0, 1) + shift_m)
        by_tag_m = _as_built(at_tag, scenes).confined_m(scatterer_m.swapaxes(0, 1))
        scatterer_m = np.where(detour[..., None], by_anchor_m.swapaxes(0, 1), by_tag_m.swapaxes(0, 1))
        paths = trace(scenes, around, offset_m, scatterer_m, strength_m)
        # Before their loss, the detours together are as strong as free space over their length.
        scattered = paths.field[..., IMAGES:]
        free = 1 / (_DETOURS**0.5 * paths.length_m[:, IMAGES:] * np.linalg.norm(scattered, axis=0))
        scattered *= np.where(detour, free, 1)

        # An image off the floor or the ceiling passes the same walls as the direct path. One off two side walls is
        # given the mean of what the images off each of them lose. Those are worth tracing only between two rooms of
        # one floor, where a door may let them by.
        sideways_db = direct_db[:, None].repeat(4, axis=1)
        one_floor = site.served_floors[anchor] == building.floor_at(tag_m)
        apart = np.abs(at_tag.clearance_m - at_anchor.clearance_m)[..., :2].max(axis=(1, 2)) > _SHORT_OF_WALL_M
        traced = one_floor & apart
        from_origin = as_drawn.seen_from(origin_m - anchor_m)[traced]
        sideways_db[traced] = self._sideways_loss_db(from_origin, origin_m[traced], tag_m[traced])
        bounces = SIDE_WALLS_MET.sum(axis=0)
        loss_db = np.empty((len(tag_m), IMAGES + SCATTERERS), np.float32)
        loss_db[:, :IMAGES] = np.where(bounces, sideways_db @ SIDE_WALLS_MET / bounces.clip(1), direct_db[:, None])
        loss_db[:, IMAGES:] = np.where(detour, _detour_db(direct_db)[:, None], direct_db[:, None])
        # The unevenness is a function of the geometry alone, so a tag that stands still keeps its error.
        ripple = np.sin(2 * np.pi / _UNEVEN_OVER_M * paths.length_m + np.arange(loss_db.shape[1], dtype=np.float32))
        loss_db *= scenes.wall_loss_factor[:, None]
        loss_db += np.minimum(_UNEVENNESS * loss_db, _MAX_UNEVEN_DB) * ripple
        paths = replace(paths, field=paths.field * amplitude(-loss_db) * phasor(-_DELAY_RAD_PER_DB * loss_db))
        return paths, replace(scenes, echo=scenes.echo * amplitude(-scenes.wall_loss_factor * least_loss_db(direct_db)))

    def _sideways_loss_db(self, around: Enclosure, origin_m: np.ndarray, tag_m: np.ndarray) -> np.ndarray:
        """Return the losses (link, wall) on both legs of the reflections off the walls around some origins."""
        offset_m, normals = tag_m - origin_m, around.normals.mT.reshape(-1, 4)
        wall_m = around.clearance_m[..., :2].mT.reshape(-1, 4) - _SHORT_OF_WALL_M
        outwards_m = around.outwards_m(offset_m)[..., :2].mT.reshape(-1, 4)
        share = np.abs(wall_m) / (np.abs(wall_m) + np.abs(wall_m - outwards_m) + 1e-9)
        aside_m = (wall_m - share * outwards_m) * normals
        bounce_m = origin_m[:, None] + share[..., None] * offset_m[:, None]
        bounce_m = (bounce_m + np.stack([aside_m.real, aside_m.imag, 0 * share], -1)).reshape(-1, 3)
        legs_db = [self._building.loss_db(end_m.repeat(4, axis=0), bounce_m) for end_m in (origin_m, tag_m)]
        return np.add(*legs_db).reshape(-1, 4)


def _around_both(at_anchor: Enclosure, at_tag: Enclosure, offset_m: np.ndarray) -> Enclosure:
    """Make one enclosure of two (link,) that are both measured from the anchor, as the tags (link, xyz) are."""
    holds_tag = at_anchor.outwards_m(offset_m) <= at_anchor.clearance_m + _SHORT_OF_WALL_M
    # A tag outdoors has no walls of its own, but those of the anchor's room may still face it.
    tag_is_walled = at_tag.seen_from(offset_m).clearance_m < OPEN_SIDE_M / 2
    of_tag = (at_tag.clearance_m > at_anchor.clearance_m) & (tag_is_walled | ~holds_tag)
    return Enclosure(
        at_anchor.heading,
        np.where(of_tag[..., :2], at_tag.normals, at_anchor.normals),
        np.where(of_tag, at_tag.clearance_m, np.where(holds_tag, at_anchor.clearance_m, OPEN_SIDE_M)),
        np.where(of_tag, at_tag.drawn, at_anchor.drawn),
    )


def _as_built(around: Enclosure, scenes: Conditions) -> Enclosure:
    """Move surfaces (link,) from where the site file has them to where they are."""
    clearance_m = around.clearance_m + scenes.wall_shift_m + scenes.margin_m * ~around.drawn
    return replace(around, clearance_m=clearance_m)


def least_loss_db(barriers_db: np.ndarray) -> np.ndarray:
    """Return what links (...) lose on the better of two ways: through their barriers, or round them."""
    return np.minimum(barriers_db, _detour_db(barriers_db))


def _detour_db(barriers_db: np.ndarray) -> np.ndarray:
    return _DETOUR_DB + _DETOUR_LOSS_SHARE * barriers_db


def _reach_m(site: Site) -> float:
    """Return the distance at which clutter has swallowed a signal: the usual one to the tenth nearest anchor."""
    floor = site.served_floors
    anchors_m = site.positions_m[floor == np.bincount(floor).argmax()]
    if len(anchors_m) <= _OPEN_SITE_ANCHORS:
        return np.inf
    apart_m = np.linalg.norm(anchors_m[:: len(anchors_m) // _OPEN_SITE_ANCHORS, None] - anchors_m, axis=2)
    shortest_m = _MIN_REACH_WITH_WALLS_M if site.walls else _MIN_REACH_M
    return max(float(np.median(np.sort(apart_m)[:, _HEARD_BY])), shortest_m)
