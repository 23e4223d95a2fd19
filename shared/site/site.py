"""The site file: where the anchors are, and where tags can be."""

import hashlib
from collections import Counter
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Self
from zoneinfo import ZoneInfo

import numpy as np
import orjson
from pydantic import Field, PrivateAttr, field_validator, model_validator

from crossfix.shared.errors import InputError, suggest
from crossfix.shared.geometry import world_from_anchor
from crossfix.shared.site.alerts import MAX_RULES, AlertRule
from crossfix.shared.site.area import Area, Furniture
from crossfix.shared.site.arrays import BOARDS, Array
from crossfix.shared.site.building import MAX_FLOORS, MAX_WALL_SEGMENTS, Building, Floor, LossDb, Material, Stairs, Wall
from crossfix.shared.site.calibration import PHASE_KEYS, AnchorCalibration, ErrorModel, PriorFile, correction_tables
from crossfix.shared.site.outline import check_within
from crossfix.shared.site.payloads import MAX_LAYOUTS, PayloadLayout
from crossfix.shared.site.profiles import profile_of, with_profile
from crossfix.shared.site.schema import Name, Point3, Section
from crossfix.shared.site.service import FloorPlan, Joining, Retention, Tracking, Zone
from crossfix.shared.site.time_zone import TimeZoneName, time_zone_of
from crossfix.shared.site.world import MAX_REACH_M, World

MAX_ANCHORS = 4096
#: Stands for the model that ships with Crossfix, wherever a bundle's folder may be given.
BUILTIN = Path("builtin")
#: An anchor that hangs on a wall may be drawn in it or just behind it. Its paths start this far along its boresight.
STAND_OFF_M = 0.1

Measure = Literal["range", "azimuth", "elevation", "level"]


class Anchor(Section):
    """One receiver. Without an `array` it reports angles, ranges or only levels."""

    id: Name
    position_m: Point3
    #: False if its x and y are good to only about 2 m and its yaw is unknown. Positions then do without it.
    surveyed: bool = True
    yaw_deg: float = 0.0
    pitch_deg: float = 0.0
    roll_deg: float = 0.0
    array: str | None = None
    #: What the simulator lets an anchor without an array report. A real anchor's reports speak for themselves.
    measures: tuple[Measure, ...] = Field(("range", "azimuth"), min_length=1)
    calibration: AnchorCalibration = AnchorCalibration()

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.array is not None and self.measures != Anchor.model_fields["measures"].default:
            raise ValueError("an anchor with an array reports IQ: leave out either `array` or `measures`")
        if "elevation" in self.measures and "azimuth" not in self.measures:
            raise ValueError("measures: an elevation is of use only with an azimuth")
        return self

    @property
    def is_bare(self) -> bool:
        """Whether the site file says neither what it measures nor which way it faces. It may be a gateway."""
        return self.model_fields_set.isdisjoint(("array", "measures", "yaw_deg", "pitch_deg", "roll_deg"))

    @property
    def is_gateway(self) -> bool:
        """Whether the site file shows that it gives only levels: by saying so, or by a gain that was fitted to them."""
        return self.measures == ("level",) or (self.is_bare and self.calibration.gain_db != 0)


class Site(Section):
    """A site file. Anchors are held in order of id, so an anchor's index does not depend on the file's order."""

    name: Name
    #: "builtin", or a bundle's folder, relative to the site file's. Without it the likelihood engine runs.
    model: str | None = Field(None, min_length=1, max_length=1024, pattern=r"^[^\x00-\x1f]+$")
    #: Where its days begin and what its clocks read. Left out, it is that of the machine: see `local_time`.
    time_zone: TimeZoneName | None = None
    area: Area
    #: Where on the earth it is. Positions then carry a latitude and a longitude.
    world: World | None = None
    arrays: dict[str, Array] = Field(default_factory=dict)
    anchors: tuple[Anchor, ...] = Field(min_length=1, max_length=MAX_ANCHORS)
    floors: tuple[Floor, ...] = Field((), max_length=MAX_FLOORS)
    walls: tuple[Wall, ...] = ()
    stairs: tuple[Stairs, ...] = Field((), max_length=10_000)
    #: Losses that differ from the usual ones, by material.
    materials: dict[Material, LossDb] = Field(default_factory=dict)
    zones: tuple[Zone, ...] = ()
    furniture: tuple[Furniture, ...] = Field((), max_length=1000)
    #: Names by tag id.
    tags: dict[Name, Name] = Field(default_factory=dict)
    payloads: tuple[PayloadLayout, ...] = Field((), max_length=MAX_LAYOUTS)
    alerts: tuple[AlertRule, ...] = Field((), max_length=MAX_RULES)
    joining: Joining = Joining()
    tracking: Tracking = Tracking()
    history: Retention = Retention()
    floor_plan: FloorPlan | None = None
    error_model: ErrorModel = ErrorModel()
    prior: PriorFile | None = None
    #: A survey's map of the gateways' levels: a NumPy .npz file, relative to the site file's folder.
    level_map: str | None = Field(None, min_length=1, max_length=1024)

    _folder: Path = PrivateAttr(default_factory=Path)

    @field_validator("anchors")
    @classmethod
    def _sort(cls, anchors: tuple[Anchor, ...]) -> tuple[Anchor, ...]:
        return tuple(sorted(anchors, key=lambda anchor: (len(anchor.id), anchor.id)))

    @field_validator("floors")
    @classmethod
    def _lowest_first(cls, floors: tuple[Floor, ...]) -> tuple[Floor, ...]:
        return tuple(sorted(floors, key=lambda floor: floor.level_m))

    @model_validator(mode="after")
    def _check_building(self) -> Self:
        names = {floor.name for floor in self.floors}
        named = {"walls": [wall.floor for wall in self.walls], "zones": [zone.floor for zone in self.zones]}
        named["stairs"] = [stairs.floor for stairs in self.stairs]
        for kind, floors in named.items():
            for number, floor in enumerate(floors, 1):
                if floor is not None and floor not in names:
                    raise ValueError(f"{kind} #{number}: unknown floor {floor!r}; {suggest(floor, names)}")
                if floor is None and kind == "walls" and len(names) > 1:
                    raise ValueError(f"walls #{number}: say which floor it stands on")
                if kind == "stairs" and floor == self.floors[-1].name:
                    raise ValueError(f"stairs #{number}: no floor is above {floor!r}; name the floor at their foot")
        if sum(len(wall.line_m) - 1 for wall in self.walls) > MAX_WALL_SEGMENTS:
            raise ValueError(f"the walls may have at most {MAX_WALL_SEGMENTS:,} straight pieces in all")
        outlines = {f"floor {floor.name!r}": floor.outline_m for floor in self.floors} | {"area": self.area.outline_m}
        check_within(outlines, self.area.tag_box_m[:, :2])
        if self.world and np.abs(self.area.tag_box_m[:, :2]).max() > MAX_REACH_M:
            raise ValueError(f"world: it places the origin, so the area must lie within {MAX_REACH_M:,} m of [0, 0]")
        building = self.building
        if building.levels_m[0] < self.area.min_m[2]:
            raise ValueError(f"floor {self.floors[0].name!r}: its level_m is below area.min_m")
        for name, level_m, (low_m, high_m), ceiling_m in zip(
            building.floor_names, building.levels_m, building.tag_heights_m, building.ceilings_m, strict=True
        ):
            if not level_m <= low_m <= high_m <= ceiling_m or level_m == ceiling_m:
                raise ValueError(
                    f"floor {name!r}: area.tag_height_m must be [low, high] above its level_m, and fit under the "
                    f"next floor or area.max_m, which is {ceiling_m - level_m:g} m up"
                    if name
                    else "area: tag_height_m must be [low, high], between the floor (min_m) and the ceiling (max_m)"
                )
        return self

    @model_validator(mode="after")
    def _check(self) -> Self:
        for kind, names in (
            ("anchor id", self.anchor_ids),
            ("zone name", [zone.name for zone in self.zones]),
            ("floor name", [floor.name for floor in self.floors]),
            ("alert name", [rule.name for rule in self.alerts]),
        ):
            for name, count in Counter(names).items():
                if count > 1:
                    raise ValueError(f"the {kind} {name!r} is used {count} times")
        zones = {zone.name for zone in self.zones}
        for rule in self.alerts:
            for place in rule.places:
                if place is not None and place not in zones:
                    raise ValueError(f"alert {rule.name!r}: unknown zone {place!r}; {suggest(place, zones)}")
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

    def __eq__(self, other: object) -> bool:
        """Compare what the site files say. Pydantic would also compare the arrays that are cached on a site."""
        keys = (*Site.model_fields, "folder")
        return isinstance(other, Site) and all(getattr(self, key) == getattr(other, key) for key in keys)

    @property
    def folder(self) -> Path:
        """The folder against which file names in the site file are resolved."""
        return self._folder

    @property
    def local_time(self) -> ZoneInfo:
        """The time zone that is in force, as in `datetime.fromtimestamp(time_s, site.local_time)`."""
        return time_zone_of(self.time_zone)

    @property
    def model_path(self) -> Path | None:
        """The folder that `model` names, or `BUILTIN`. The former is absolute, so it is never taken for the latter."""
        if self.model is None:
            return None
        return BUILTIN if self.model == BUILTIN.name else (self.folder / self.model).absolute()

    def changed(self, **keys: Any) -> "Site":
        """Return a checked copy with some top-level keys replaced. (`model_copy` would keep stale geometry.)"""
        site = Site.model_validate({name: getattr(self, name) for name in Site.model_fields} | keys)
        site._folder = self._folder
        return site

    def in_building_of(self, other: "Site") -> Self:
        """Have this new copy share the building of the site whose anchors it corrects, and return it.

        An anchor that is found a few centimetres from its place is not thereby behind a wall or on another floor.
        """
        vars(self).update(
            building=other.building, served_floors=other.served_floors, path_origins_m=other.path_origins_m
        )
        return self

    def without_profiles(self) -> "Site":
        """Return the site with its boards taken as drawn. It is this very site if no anchor's board has a profile."""
        known, used = BOARDS | self.arrays, {anchor.array for anchor in self.anchors}
        plain = {
            name: array.model_copy(update={"profile": False})
            for name, array in known.items()
            if name in used and profile_of(array)
        }
        return self.changed(arrays=self.arrays | plain) if plain else self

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
        """(anchor, xyz): where each anchor is, in the world's frame."""
        return np.array([anchor.position_m for anchor in self.anchors])

    @cached_property
    def surveyed(self) -> np.ndarray:
        """(anchor,): whether each anchor's pose is known well enough to locate tags with."""
        return np.array([anchor.surveyed for anchor in self.anchors])

    @cached_property
    def rotations(self) -> np.ndarray:
        """(anchor, 3, 3): world from anchor."""
        return np.array([world_from_anchor(a.yaw_deg, a.pitch_deg, a.roll_deg) for a in self.anchors])

    @cached_property
    def building(self) -> Building:
        """The floors and walls."""
        return Building(self.area, self.floors, self.walls, self.materials, self.positions_m[self.surveyed])

    @cached_property
    def path_origins_m(self) -> np.ndarray:
        """(anchor, xyz): where to start a path from each anchor, to find the walls that it passes through."""
        return self.positions_m + STAND_OFF_M * self.rotations[:, :, 0]

    @cached_property
    def served_floors(self) -> np.ndarray:
        """(anchor,): the floor under each anchor. One on a slab's underside or a hall's roof serves what it faces."""
        building, origins_m = self.building, self.path_origins_m.copy()
        origins_m[:, 2] = building.levels_m[building.levels_m[1:].searchsorted(origins_m[:, 2], "right")]
        return building.floor_at(origins_m)

    @cached_property
    def anchor_floors(self) -> list[str]:
        """By anchor, the name of the floor that it serves."""
        return [self.building.floor_names[floor] for floor in self.served_floors]

    @cached_property
    def plans(self) -> dict[str, FloorPlan]:
        """By floor name, the pictures under the map. `floor_plan` serves the floors that have none of their own."""
        own = {floor.name: floor.plan for floor in self.floors}
        return {name: plan for name in self.building.floor_names if (plan := own.get(name) or self.floor_plan)}

    @cached_property
    def calibrations(self) -> list[AnchorCalibration]:
        """By anchor, the calibration that is in force: its own keys, and its board's profile where that applies."""
        return [with_profile(anchor.calibration, self.array_of(index)) for index, anchor in enumerate(self.anchors)]

    @cached_property
    def elements_m(self) -> list[np.ndarray]:
        """For each anchor, (element, yz), as calibrated. Empty for an anchor with no array."""
        arrays = map(self.array_of, range(len(self.anchors)))
        return [
            np.array(array.elements_m if array else (), float).reshape(-1, 2) * calibration.array_factors
            for calibration, array in zip(self.calibrations, arrays, strict=True)
        ]

    @cached_property
    def array_ids(self) -> list[bytes]:
        """For each anchor, a digest of its elements as drawn. Calibration does not change it."""
        arrays = map(self.array_of, range(len(self.anchors)))
        micrometres = (np.rint(np.array(array.elements_m if array else ()) * 1e6).astype("<i4") for array in arrays)
        return [hashlib.sha256(elements.tobytes()).digest()[:8] for elements in micrometres]

    @cached_property
    def corrections(self) -> dict[str, np.ndarray]:
        """What `crossfix.shared.reports.correction.apply_calibration` applies."""
        arrays = [self.array_of(anchor) for anchor in range(len(self.anchors))]
        return correction_tables(self.calibrations, arrays)

    @cached_property
    def element_counts(self) -> np.ndarray:
        """(anchor,): how many antenna elements each anchor has."""
        return np.array([len(elements_m) for elements_m in self.elements_m])

    @cached_property
    def geometry(self) -> dict[str, dict[str, Any]]:
        """By anchor id, all that a trained model depends on, as plain JSON values."""
        return {
            anchor.id: anchor.model_copy(update={"calibration": calibration}).model_dump(
                mode="json", exclude={"id", "array", "measures"}, exclude_defaults=True
            )
            | {"elements_m": elements_m.round(6).tolist()}
            for anchor, calibration, elements_m in zip(self.anchors, self.calibrations, self.elements_m, strict=True)
        }

    @cached_property
    def geometry_id(self) -> str:
        """Sixteen hex digits that change when `geometry` does."""
        return digest_of_json(self.geometry)

    @cached_property
    def revision(self) -> str:
        """Sixteen hex digits that change when any value does. Comments, layout and the anchors' order do not count."""
        return digest_of_json(self.model_dump(mode="json", exclude_defaults=True))

    def setup_id(self, anchor: int) -> str:
        """Return sixteen hex digits for all that an anchor with no model needs of the site, such as its array."""
        array = self.array_of(anchor)
        switching = array and array.model_dump(mode="json", exclude={"profile"}, exclude_defaults=True)
        return digest_of_json([switching, self.joining.partitions])

    @property
    def file_names(self) -> list[str]:
        """The files that the site file names, relative to its folder."""
        plans = [self.floor_plan, *(floor.plan for floor in self.floors)]
        others = [self.prior.file if self.prior else None, self.level_map]
        return [plan.image for plan in plans if plan] + [name for name in others if name]


def digest_of_json(values: Any) -> str:
    """Return a short digest of some values, whatever the order of their keys."""
    return hashlib.sha256(orjson.dumps(values, option=orjson.OPT_SORT_KEYS)).hexdigest()[:16]
