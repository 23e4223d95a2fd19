"""The site file's layouts of payloads that are private to a tag's firmware."""

import struct
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from crossfix.shared.site.schema import Section

MAX_LAYOUTS = 100
_FORMATS = {"u8": "B", "i8": "b", "u16": "H", "i16": "h", "u32": "I", "i32": "i", "f32": "f"}


class PayloadNumber(Section):
    """A number in a payload. Its value is `(number & mask) * scale + offset`."""

    #: Where it starts, counted from 0 after the structure's type byte.
    at: int = Field(ge=0, le=253)
    type: Literal["u8", "i8", "u16", "i16", "u32", "i32", "f32"] = "u8"
    big_endian: bool = False
    mask: int | None = Field(default=None, gt=0, lt=2**32)
    scale: float = 1.0
    offset: float = 0.0

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.mask and self.type == "f32":
            raise ValueError("a mask needs a whole number, not f32")
        return self

    @property
    def end(self) -> int:
        """The index of the byte after it."""
        return self.at + struct.calcsize("<" + _FORMATS[self.type])

    def read(self, value: bytes) -> float:
        """Read it from the bytes after a structure's type."""
        (number,) = struct.unpack_from("<>"[self.big_endian] + _FORMATS[self.type], value, self.at)
        return float((number & self.mask if self.mask else number) * self.scale + self.offset)


def _listed(numbers: Any) -> Any:
    return [numbers] if isinstance(numbers, dict) else numbers


#: One number, or several that are added up, such as whole degrees and millionths.
_Sum = Annotated[tuple[PayloadNumber, ...], BeforeValidator(_listed), Field(max_length=4)]


class PayloadLayout(Section):
    """Where one kind of advertising structure holds what its tag says. Each key is one of `Telemetry`."""

    #: In hex: the structure's type byte, and any bytes after it that never change, such as a company's id.
    starts_with: str = Field(default="FF", pattern=r"^(?:[0-9A-Fa-f]{2}){1,32}$")
    #: The number of bytes after the type byte.
    length: int = Field(ge=1, le=254)
    battery_percent: _Sum = ()
    battery_v: _Sum = ()
    battery_low: _Sum = ()
    temperature_c: _Sum = ()
    moving: _Sum = ()
    button: _Sum = ()
    packet: _Sum = ()

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not self._sums():
            raise ValueError("say where it holds something, as in battery_percent = { at = 0 }")
        for key, numbers in self._sums().items():
            if (end := max(number.end for number in numbers)) > self.length:
                raise ValueError(f"{key} needs {end} bytes, and length is {self.length}")
        return self

    def read(self, structure: bytes) -> dict[str, Any] | None:
        """Return what a structure (its type byte and value) says, or None if it is not of this layout."""
        if len(structure) != 1 + self.length or not structure.startswith(bytes.fromhex(self.starts_with)):
            return None
        said = {
            key: round(sum(each.read(structure[1:]) for each in numbers), 6) for key, numbers in self._sums().items()
        }
        return said | {key: said[key] != 0 for key in ("battery_low", "moving", "button") if key in said}

    def _sums(self) -> dict[str, tuple[PayloadNumber, ...]]:
        return {key: numbers for key, numbers in self if isinstance(numbers, tuple) and numbers}
