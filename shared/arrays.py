"""Antenna arrays."""

from typing import Annotated

from pydantic import Field

from shared.schema import Section

MAX_ELEMENTS = 64

Offset = Annotated[float, Field(ge=-2, le=2)]


class Array(Section):
    """A planar array: each element's (y, z) in the anchor's frame."""

    elements_m: tuple[tuple[Offset, Offset], ...] = Field(min_length=2, max_length=MAX_ELEMENTS)


#: Built-in boards, which a site file may name without an `[arrays]` table.
BOARDS: dict[str, Array] = {}
