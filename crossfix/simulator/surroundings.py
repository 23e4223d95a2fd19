"""What a building does to the links between tags and anchors: where the echoes come from, and what walls take."""

from dataclasses import replace

import numpy as np

from crossfix.shared.geometry import phasor
from crossfix.shared.site import Site
from crossfix.shared.site.enclosure import rooms_m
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

    The image method needs a box. A link's box is the smallest that holds the tag's room and the anchor's, each on
    its own storey. Paths within it lose what the walls and slabs on their way take.
    """

    def __init__(self, site: Site) -> None:
        self._site, self._building = site, site.building
        self._reach_m = _reach_m(site)
        self._anchor_rooms_m = rooms_m(site.building, site.path_origins_m)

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

        `anchor` (link,) holds indices. The other arguments are those of `paths.trace`, with one row to a link.
        """
        scenes = replace(scenes, level_dbm=scenes.level_dbm - self.clutter_db(np.linalg.norm(tag_m - anchor_m, axis=1)))
        tag_room_m, anchor_room_m = rooms_m(self._building, tag_m), self._anchor_rooms_m[anchor]
        tag_room_m = np.where(np.isnan(tag_room_m), scenes.walls_m, tag_room_m)
        anchor_room_m = np.where(np.isnan(anchor_room_m), scenes.walls_m, anchor_room_m)
        low_m = np.minimum(tag_room_m[:, 0], anchor_room_m[:, 0])
        high_m = np.maximum(tag_room_m[:, 1], anchor_room_m[:, 1])
        scenes = replace(scenes, walls_m=np.stack([low_m, high_m], 1))
        if not self._building.barriers:
            return trace(scenes, anchor_m, tag_m, scatterer_m, strength_m), scenes

        origin_m = self._site.path_origins_m[anchor]
        direct_db = self._building.loss_db(origin_m, tag_m)
        at_anchor = ((direct_db > 0)[:, None] & (np.arange(SCATTERERS) < _DETOURS))[..., None]
        room_m = np.where(at_anchor[..., None], anchor_room_m[:, None], tag_room_m[:, None])
        shift_m = origin_m + _DETOURS_ALONG * (tag_m - origin_m) - scatterer_m.mean(axis=1)
        scatterer_m = np.clip(scatterer_m + at_anchor * shift_m[:, None], room_m[:, :, 0], room_m[:, :, 1])
        paths = trace(scenes, anchor_m, tag_m, scatterer_m, strength_m)
        # Before their loss, the detours together are as strong as free space over their length.
        scattered = paths.field[..., IMAGES:]
        free = 1 / (_DETOURS**0.5 * paths.length_m[:, IMAGES:] * np.linalg.norm(scattered, axis=0))
        scattered *= np.where(at_anchor[..., 0], free, 1)

        # An image off the floor or the ceiling passes the same walls as the direct path. One off two side walls is
        # given the mean of what the images off each of them lose. Those are worth tracing only between two rooms of
        # one floor, where a door may let them by.
        sideways_db = direct_db[:, None].repeat(4, axis=1)
        one_floor = self._building.floor_of(origin_m[:, 2]) == self._building.floor_of(tag_m[:, 2])
        traced = one_floor & (tag_room_m != anchor_room_m)[..., :2].any(axis=(1, 2))
        sideways_db[traced] = self._sideways_loss_db(scenes.walls_m[traced], origin_m[traced], tag_m[traced])
        bounces = SIDE_WALLS_MET.sum(axis=0)
        loss_db = np.empty((len(tag_m), IMAGES + SCATTERERS), np.float32)
        loss_db[:, :IMAGES] = np.where(bounces, sideways_db @ SIDE_WALLS_MET / bounces.clip(1), direct_db[:, None])
        loss_db[:, IMAGES:] = np.where(at_anchor[..., 0], _detour_db(direct_db)[:, None], direct_db[:, None])
        # The unevenness is a function of the geometry alone, so a tag that stands still keeps its error.
        ripple = np.sin(2 * np.pi / _UNEVEN_OVER_M * paths.length_m + np.arange(loss_db.shape[1], dtype=np.float32))
        loss_db *= scenes.wall_loss_factor[:, None]
        loss_db += np.minimum(_UNEVENNESS * loss_db, _MAX_UNEVEN_DB) * ripple
        paths = replace(paths, field=paths.field * amplitude(-loss_db) * phasor(-_DELAY_RAD_PER_DB * loss_db))
        return paths, replace(scenes, echo=scenes.echo * amplitude(-scenes.wall_loss_factor * least_loss_db(direct_db)))

    def _sideways_loss_db(self, box_m: np.ndarray, origin_m: np.ndarray, tag_m: np.ndarray) -> np.ndarray:
        """Return the losses (link, side) on both legs of the reflections off the boxes' four upright sides."""
        side_m = (box_m[:, :, :2] + [[_SHORT_OF_WALL_M], [-_SHORT_OF_WALL_M]]).mT.reshape(-1, 4)
        sides, axes = np.arange(4), np.arange(4) // 2
        from_anchor_m, from_tag_m = np.abs(side_m - origin_m[:, axes]), np.abs(side_m - tag_m[:, axes])
        share = from_anchor_m / (from_anchor_m + from_tag_m + 1e-9)
        bounce_m = origin_m[:, None] + share[..., None] * (tag_m - origin_m)[:, None]
        bounce_m[:, sides, axes] = side_m
        bounce_m = bounce_m.reshape(-1, 3)
        legs_db = [self._building.loss_db(end_m.repeat(4, axis=0), bounce_m) for end_m in (origin_m, tag_m)]
        return np.add(*legs_db).reshape(-1, 4)


def least_loss_db(barriers_db: np.ndarray) -> np.ndarray:
    """Return what links (...) lose on the better of two ways: through their barriers, or round them."""
    return np.minimum(barriers_db, _detour_db(barriers_db))


def _detour_db(barriers_db: np.ndarray) -> np.ndarray:
    return _DETOUR_DB + _DETOUR_LOSS_SHARE * barriers_db


def _reach_m(site: Site) -> float:
    """Return the distance at which clutter has swallowed a signal: the usual one to the tenth nearest anchor."""
    floor = site.building.floor_of(site.positions_m[:, 2])
    anchors_m = site.positions_m[floor == np.bincount(floor).argmax()]
    if len(anchors_m) <= _OPEN_SITE_ANCHORS:
        return np.inf
    apart_m = np.linalg.norm(anchors_m[:: len(anchors_m) // _OPEN_SITE_ANCHORS, None] - anchors_m, axis=2)
    shortest_m = _MIN_REACH_WITH_WALLS_M if site.walls else _MIN_REACH_M
    return max(float(np.median(np.sort(apart_m)[:, _HEARD_BY])), shortest_m)
