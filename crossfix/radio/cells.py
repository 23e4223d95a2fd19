"""Candidate places for a batch of fixes, and how each anchor sees them."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from crossfix.radio.links import Links
from crossfix.radio.propagation import behind_share
from crossfix.radio.walls import WallLosses

#: Keeps divisions finite at an anchor's own position.
TINY_M2 = np.float32(1e-6)


@dataclass(frozen=True)
class Cells:
    """Small boxes in which each fix's tag may be, as arrays (fix, cell). A point is a cell of no size.

    A cell's size is given by the variances of a point spread evenly in it. Evidence widens its errors by them, so
    that a sharp peak shows in the large cell that holds it.
    """

    origin_m: np.ndarray  # float64 (fix, xyz): centres count from here, which keeps them precise in float32
    centre_m: np.ndarray  # (fix, xyz, cell)
    wide_m2: np.ndarray  # the variance along its longer horizontal side
    deep_m2: np.ndarray  # the variance that its horizontal size adds to a range
    tall_m2: np.ndarray
    floor: np.ndarray  # int32
    #: None where the site has no walls and one floor.
    walls: WallLosses | None = None
    are_points: bool = False
    _seen: dict[bytes, "Sightlines"] = field(default_factory=dict)

    @staticmethod
    def at(position_m: np.ndarray, floor: np.ndarray, walls: WallLosses | None = None) -> "Cells":
        """Make points of positions (fix, point, xyz) in the world, on floors (fix, point)."""
        return Cells.about(position_m[:, 0], (position_m - position_m[:, :1]).mT.astype(np.float32), floor, walls)

    @staticmethod
    def about(origin_m: np.ndarray, centre_m: np.ndarray, floor: np.ndarray, walls: WallLosses | None) -> "Cells":
        """Make points of places (fix, xyz, point) that count from origins (fix, xyz)."""
        none_m2 = np.zeros((len(floor), 1), np.float32)
        return Cells(origin_m, centre_m, none_m2, none_m2, none_m2, floor.astype(np.int32), walls, True)

    def seen_by(self, links: Links) -> "Sightlines":
        """Return the lines from links' anchors to these cells. Kinds of evidence with the same links share them."""
        if links.key not in self._seen:
            # A copy with no memory of its own, so that no cycle of references holds the arrays.
            self._seen[links.key] = Sightlines(replace(self, _seen={}), links)
        return self._seen[links.key]


class Sightlines:
    """The straight lines from each link's anchor to its fix's cells. Arrays are (link, cell), made when first used."""

    def __init__(self, cells: Cells, links: Links) -> None:
        self._cells, self._links, self.fix = cells, links, links.fix
        shift_m = (cells.origin_m[links.fix] - links.anchor_m).T.astype(np.float32)
        #: (xyz, link, cell): from the anchor, along the world's axes.
        self.offset_m = cells.centre_m.swapaxes(0, 1).take(links.fix, axis=1)
        self.offset_m += shift_m[..., None]
        self.distance_m2 = np.einsum("xlc,xlc->lc", self.offset_m, self.offset_m)
        self.distance_m2 += TINY_M2
        self.distance_m = np.sqrt(self.distance_m2)

    @cached_property
    def local_m(self) -> np.ndarray:
        """(xyz, link, cell): the same in the anchor's frame, where x is the boresight."""
        local_m = np.empty_like(self.offset_m)
        np.matmul(self._links.anchor_from_world, self.offset_m.swapaxes(0, 1), out=local_m.swapaxes(0, 1))
        return local_m

    @cached_property
    def flat_m(self) -> np.ndarray:
        """The length in the anchor's xy plane."""
        ahead_m, left_m, _ = self.local_m
        return np.sqrt(ahead_m * ahead_m + left_m * left_m + TINY_M2)

    @cached_property
    def behind(self) -> np.ndarray:
        """See `behind_share`. A cell counts by its foremost part."""
        reach_m = np.sqrt(3 * (self._cells.wide_m2 + self._cells.tall_m2)).take(self.fix, axis=0)
        return behind_share((self.local_m[0] + reach_m) / self.distance_m)

    @cached_property
    def loss_db(self) -> np.ndarray | None:
        """What walls and slabs take from the signal. None where the site has none."""
        walls, links = self._cells.walls, self._links
        return (
            None if walls is None else walls.loss_db(links.anchor, self.offset_m, self._cells.floor.take(self.fix, 0))
        )
