"""The site file: where the anchors are, and where tags can be."""

import hashlib
from collections import Counter
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import orjson
from pydantic import Field, PrivateAttr, field_validator, model_validator

from crossfix.shared.errors import InputError, suggest
from crossfix.shared.geometry import world_from_anchor
from crossfix.shared.site.arrays import BOARDS, Array
from crossfix.shared.site.calibration import PHASE_KEYS, AnchorCalibration, ErrorModel, PriorFile, correction_tables
from crossfix.shared.site.schema import Metres, Name, Point3, Section
from crossfix.shared.site.service import FloorPlan, Joining, Retention, Tracking, Zone

MAX_ANCHORS = 4096
MAX_EXTENT_M = 5000


class Area(Section):
    """The box that holds the tags, and the heights at which they are carried."""

    min_m: Point3
    max_m: Point3
    tag_height_m: tuple[Metres, Metres]

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not all(0 < high - low <= MAX_EXTENT_M for low, high in zip(self.min_m, self.max_m, strict=True)):
            raise ValueError(f"max_m must exceed min_m on every axis, by at most {MAX_EXTENT_M} m")
        if not self.min_m[2] <= self.tag_height_m[0] <= self.tag_height_m[1] <= self.max_m[2]:
            raise ValueError("tag_height_m must be [low, high], between the floor (min_m) and the ceiling (max_m)")
        return self

    @property
    def tag_box_m(self) -> np.ndarray:
        """The corners (low and high, xyz) of the space in which tags can be."""
        return np.array([[*self.min_m[:2], self.tag_height_m[0]], [*self.max_m[:2], self.tag_height_m[1]]])

    def anywhere_m(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """Draw places (count, xyz) for tags."""
        low_m, high_m = self.tag_box_m
        return rng.uniform(low_m, high_m, (count, 3))


class Furniture(Section):
    """A box that stands in the room. The simulator's signals weaken as they pass through it."""

    min_m: Point3
    max_m: Point3
    loss_db: float = Field(10.0, ge=0, le=100)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not all(low < high for low, high in zip(self.min_m, self.max_m, strict=True)):
            raise ValueError("max_m must exceed min_m on every axis")
        return self


class Anchor(Section):
    """One receiver. Without an `array` it reports angles or ranges only."""

    id: Name
    position_m: Point3
    yaw_deg: float = 0.0
    pitch_deg: float = 0.0
    roll_deg: float = 0.0
    array: str | None = None
    calibration: AnchorCalibration = AnchorCalibration()


class Site(Section):
    """A site file. Anchors are held in order of id, so an anchor's index does not depend on the file's order."""

    name: Name
    area: Area
    arrays: dict[str, Array] = Field(default_factory=dict)
    anchors: tuple[Anchor, ...] = Field(min_length=1, max_length=MAX_ANCHORS)
    zones: tuple[Zone, ...] = ()
    furniture: tuple[Furniture, ...] = Field((), max_length=1000)
    #: Names by tag id.
    tags: dict[Name, Name] = Field(default_factory=dict)
    joining: Joining = Joining()
    tracking: Tracking = Tracking()
    history: Retention = Retention()
    floor_plan: FloorPlan | None = None
    error_model: ErrorModel = ErrorModel()
    prior: PriorFile | None = None

    _folder: Path = PrivateAttr(default_factory=Path)

    @field_validator("anchors")
    @classmethod
    def _sort(cls, anchors: tuple[Anchor, ...]) -> tuple[Anchor, ...]:
        return tuple(sorted(anchors, key=lambda anchor: (len(anchor.id), anchor.id)))

    @model_validator(mode="after")
    def _check(self) -> Self:
        for kind, names in (("anchor id", self.anchor_ids), ("zone name", [zone.name for zone in self.zones])):
            for name, count in Counter(names).items():
                if count > 1:
                    raise ValueError(f"the {kind} {name!r} is used {count} times")
        known = BOARDS | self.arrays
        for anchor in self.anchors:
            if anchor.array is not None and anchor.array not in known:
                raise ValueError(
                    f"anchor {anchor.id!r}: unknown array {anchor.array!r}; {suggest(anchor.array, known)}"
                )
            elements = len(known[anchor.array].elements_m) if anchor.array is not None else 0
            for key in PHASE_KEYS:
                if (given := len(getattr(anchor.calibration, key))) not in (0, elements):
                    raise ValueError(f"anchor {anchor.id!r}: {key} has {given} values for {elements} elements")
        return self

    @property
    def folder(self) -> Path:
        """The folder against which file names in the site file are resolved."""
        return self._folder

    def changed(self, **keys: Any) -> "Site":
        """Return a checked copy with some top-level keys replaced. (`model_copy` would keep stale geometry.)"""
        site = Site.model_validate({name: getattr(self, name) for name in Site.model_fields} | keys)
        site._folder = self._folder
        return site

    def array_of(self, anchor: int) -> Array | None:
        """Return the array of the anchor at an index."""
        name = self.anchors[anchor].array
        return None if name is None else (BOARDS | self.arrays)[name]

    def index_of(self, anchor_id: str) -> int:
        """Return an anchor's index, or refuse an id that the site lacks."""
        if anchor_id not in self.anchor_index:
            raise InputError(f"site {self.name!r} has no anchor {anchor_id!r}; {suggest(anchor_id, self.anchor_ids)}")
        return self.anchor_index[anchor_id]

    @cached_property
    def anchor_ids(self) -> list[str]:
        """Ids by anchor index."""
        return [anchor.id for anchor in self.anchors]

    @cached_property
    def anchor_index(self) -> dict[str, int]:
        """Anchor indices by id."""
        return {anchor_id: index for index, anchor_id in enumerate(self.anchor_ids)}

    @cached_property
    def positions_m(self) -> np.ndarray:
        """(anchor, xyz)."""
        return np.array([anchor.position_m for anchor in self.anchors])

    @cached_property
    def rotations(self) -> np.ndarray:
        """(anchor, 3, 3): world from anchor."""
        return np.array([world_from_anchor(a.yaw_deg, a.pitch_deg, a.roll_deg) for a in self.anchors])

    @cached_property
    def elements_m(self) -> list[np.ndarray]:
        """For each anchor, (element, yz), as calibrated. Empty for an anchor with no array."""
        arrays = map(self.array_of, range(len(self.anchors)))
        return [
            np.array(array.elements_m if array else (), float).reshape(-1, 2) * anchor.calibration.array_factors
            for anchor, array in zip(self.anchors, arrays, strict=True)
        ]

    @cached_property
    def corrections(self) -> dict[str, np.ndarray]:
        """What `crossfix.shared.reports.correction.apply_calibration` applies."""
        arrays = [self.array_of(anchor) for anchor in range(len(self.anchors))]
        return correction_tables([anchor.calibration for anchor in self.anchors], arrays)

    @cached_property
    def element_counts(self) -> np.ndarray:
        """(anchor,)."""
        return np.array([len(elements_m) for elements_m in self.elements_m])

    @cached_property
    def geometry(self) -> dict[str, dict[str, Any]]:
        """By anchor id, all that a trained model depends on, as plain JSON values."""
        return {
            anchor.id: anchor.model_dump(mode="json", exclude={"id", "array"}, exclude_defaults=True)
            | {"elements_m": elements_m.round(6).tolist()}
            for anchor, elements_m in zip(self.anchors, self.elements_m, strict=True)
        }

    @cached_property
    def geometry_id(self) -> str:
        """Sixteen hex digits that change when `geometry` does."""
        return hashlib.sha256(orjson.dumps(self.geometry, option=orjson.OPT_SORT_KEYS)).hexdigest()[:16]
