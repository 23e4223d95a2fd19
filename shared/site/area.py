"""The box around a site, and the boxes that stand in it."""

from typing import Self

import numpy as np
from pydantic import Field, model_validator

from crossfix.shared.site.outline import Rings
from crossfix.shared.site.schema import Metres, Point3, Section

MAX_EXTENT_M = 5000


class Area(Section):
    """The box around the site, and the heights at which they are carried: above each floor, if it has any."""

    min_m: Point3
    max_m: Point3
    tag_height_m: tuple[Metres, Metres]
    #: The building's shape. It serves the floors that have none of their own.
    outline_m: Rings | None = None
    #: Where the site's origin is in drawings on a surveyor's grid. The editor notes it, so that imports line up.
    drawing_origin_m: tuple[float, float] | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not all(0 < high - low <= MAX_EXTENT_M for low, high in zip(self.min_m, self.max_m, strict=True)):
            raise ValueError(f"max_m must exceed min_m on every axis, by at most {MAX_EXTENT_M} m")
        return self

    @property
    def tag_box_m(self) -> np.ndarray:
        """The corners (low and high, xyz) of the area at the tags' heights, taking no account of floors."""
        return np.array([[*self.min_m[:2], self.tag_height_m[0]], [*self.max_m[:2], self.tag_height_m[1]]])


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
