"""The base of everything that is read from a site file or a manifest."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from crossfix.shared.errors import suggest

_PRINTABLE = r"^[^\p{C}]+$"
Name = Annotated[str, Field(min_length=1, max_length=64, pattern=_PRINTABLE)]
Metres = Annotated[float, Field(ge=-1e7, le=1e7)]
Point2 = tuple[Metres, Metres]
Point3 = tuple[Metres, Metres, Metres]
#: The ways in which a tag's button is pressed.
Button = Literal[
    "press", "double_press", "triple_press", "long_press", "long_double_press", "long_triple_press", "hold_press"
]


class Section(BaseModel):
    """An immutable table of settings, in which an unknown key is an error."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, table: Any) -> Any:
        for key in table if isinstance(table, dict) else ():
            if key not in cls.model_fields:
                raise ValueError(f"unknown key {key[:100]!r}; {suggest(key, cls.model_fields)}")
        return table


def explain(error: ValidationError) -> str:
    """Say where the first few faults are and what they are, counting list entries from 1."""
    faults = []
    for fault in error.errors()[:5]:
        place = "".join(f" #{part + 1}" if isinstance(part, int) else f".{part[:100]}" for part in fault["loc"])
        cause = fault["msg"].removeprefix("Value error, ")
        cause = "it must hold only printable characters" if _PRINTABLE in cause else cause
        faults.append(f"{place[1:]}: {cause}" if place else cause)
    return "; ".join(faults)
