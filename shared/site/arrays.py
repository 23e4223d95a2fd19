"""Antenna arrays: any planar layout, or a built-in board."""

from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import Field, TypeAdapter, ValidationError, model_validator

from crossfix.shared.errors import suggest
from crossfix.shared.site.schema import Section

MAX_ELEMENTS = 64

Offset = Annotated[float, Field(ge=-2, le=2)]
Pitch = Annotated[float, Field(ge=0.005, le=0.5)]
Pattern = Annotated[tuple[Annotated[int, Field(ge=0, lt=MAX_ELEMENTS)], ...], Field(min_length=2, max_length=74)]


class BoardMode(NamedTuple):
    """A Silicon Labs board of 4 x 4 patches, in one of its modes."""

    pitch_m: float
    pattern: tuple[int, ...]
    dual_polarized: bool = False


BOARD_MODES = {
    "BRD4191A": BoardMode(0.037, tuple(range(16)), dual_polarized=True),
    "BRD4185A": BoardMode(0.0375, tuple(range(16))),
    "BRD4185A-3x3": BoardMode(0.0375, (0, 1, 2, 4, 5, 6, 8, 9, 10)),
    "BRD4185A-1x4": BoardMode(0.0375, (0, 1, 2, 3)),
}


class Array(Section):
    """A planar array: each element's (y, z) in the anchor's frame, and how a radio switches between them.

    A `board` fills in `elements_m`: the patches that its pattern visits, in order of patch number.
    """

    elements_m: tuple[tuple[Offset, Offset], ...] = Field(min_length=2, max_length=MAX_ELEMENTS)
    board: str | None = None
    pitch_m: Pitch | None = None
    #: The order of switching, from 0: patch numbers on a board, or else indices into `elements_m`.
    pattern: Pattern | None = None
    slot_us: Literal[1, 2] = 1
    #: Whether the board's measured distortion is corrected, if Crossfix has a profile of it.
    profile: bool = True

    @model_validator(mode="before")
    @classmethod
    def _lay_out_board(cls, table: Any) -> Any:
        if not isinstance(table, dict) or not isinstance(name := table.get("board"), str):
            return table
        if name not in BOARD_MODES:
            raise ValueError(f"unknown board {name!r}; {suggest(name.upper(), BOARD_MODES)}")
        board = BOARD_MODES[name]
        try:
            pitch_m: float = TypeAdapter(float).validate_python(table.get("pitch_m") or board.pitch_m)
            patches = sorted(TypeAdapter(set[int]).validate_python(table.get("pattern") or board.pattern))
        except ValidationError:
            pitch_m, patches = board.pitch_m, list(board.pattern)  # The field's own check names the fault.
        if not 0.005 <= pitch_m <= 0.5:
            raise ValueError("pitch_m is in metres, from 0.005 to 0.5")
        if len(patches) < 2 or patches[0] < 0 or patches[-1] > 15:
            raise ValueError("a board's pattern lists two or more patches, numbered from 0 to 15")
        elements_m = [(round((p // 4 - 1.5) * pitch_m, 6), round((p % 4 - 1.5) * pitch_m, 6)) for p in patches]
        return {"elements_m": elements_m} | table

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.board is None and self.pitch_m is not None:
            raise ValueError("pitch_m goes with a board")
        if set(self.switched_elements) != set(range(len(self.elements_m))):
            raise ValueError(f"the pattern must visit each of the {len(self.elements_m)} elements, and no other")
        return self

    @property
    def dual_polarized(self) -> bool:
        """Whether each step of the pattern samples V and then H, after one sample of a reference patch."""
        return self.board is not None and BOARD_MODES[self.board].dual_polarized

    @property
    def patches(self) -> list[int]:
        """The number of each element's patch on the board. With no board, its index."""
        if self.board is None:
            return list(range(len(self.elements_m)))
        return sorted(set(self.pattern or BOARD_MODES[self.board].pattern))

    @property
    def switched_elements(self) -> list[int]:
        """The index into `elements_m` of each step of the pattern."""
        if self.board is None:
            return list(self.pattern or range(len(self.elements_m)))
        return [self.patches.index(patch) for patch in self.pattern or BOARD_MODES[self.board].pattern]


#: Built-in boards, which a site file may name without an `[arrays]` table.
BOARDS = {name: Array.model_validate({"board": name}) for name in BOARD_MODES}
