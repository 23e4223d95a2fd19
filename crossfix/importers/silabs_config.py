"""Silicon Labs' positioning_config.json, as a site."""

from pathlib import Path
from typing import Any, Literal

import numpy as np
import orjson
from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from crossfix.anchor_node.vendors.silabs import LOCATOR_FROM_ANCHOR, canonical_id
from crossfix.shared.errors import InputError
from crossfix.shared.geometry import world_from_anchor, yaw_pitch_roll_deg
from crossfix.shared.site import BUILTIN, MAX_ANCHORS, MAX_FILE_BYTES, Site
from crossfix.shared.site.arrays import BOARD_MODES
from crossfix.shared.site.schema import Metres, explain

BOARD_OF_MODE = {"4x4_dp_ura": "BRD4191A", "4x4_ura": "BRD4185A", "3x3_ura": "BRD4185A-3x3", "1x4_ula": "BRD4185A-1x4"}
#: The file does not give the room. Unless the user does, it is taken to reach this far beyond the locators.
MARGIN_M = 3.0
TAG_HEIGHT_M = (0.5, 1.8)


class _Object(BaseModel):
    """The vendor's reader ignores the case of keys, and keys that it does not know."""

    model_config = ConfigDict(allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _lower_keys(cls, table: Any) -> Any:
        return {key.lower(): value for key, value in table.items()} if isinstance(table, dict) else table


class _Vector(_Object):
    x: Metres
    y: Metres
    z: Metres


class _LocatorConfig(_Object):
    antennamode: str | None = None
    antennaarray: list[int] | None = None
    slotduration: Literal[1, 2] = 1
    reportmode: str = "ANGLE"
    ctemode: str = "SILABS"
    azimuthmask: list[Any] = Field(default_factory=list)
    elevationmask: list[Any] = Field(default_factory=list)


class _Locator(_Object):
    id: str
    coordinate: _Vector
    orientation: _Vector
    config: _LocatorConfig | None = None


class _Config(_LocatorConfig):
    """A locator with no `config` takes the same keys from the file's root."""

    id: str = "site"
    locators: list[_Locator] = Field(min_length=1, max_length=MAX_ANCHORS)


def read_config(
    path: Path, area_m: tuple[float, ...] | None, tag_height_m: tuple[float, ...] | None
) -> tuple[Site, list[str]]:
    """Return the site, and notes on what had to be assumed. `area_m` is x0, y0, x1, y1."""
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"it may hold at most {MAX_FILE_BYTES >> 20} MB")
        config = _Config.model_validate(orjson.loads(path.read_text(encoding="utf-8-sig")))
        return _site(config, area_m, tag_height_m)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except ValidationError as error:
        raise InputError(f"{path}: {explain(error)}") from error
    except (InputError, UnicodeDecodeError, orjson.JSONDecodeError) as error:
        raise InputError(
            f"{path}: {error if isinstance(error, InputError) else f'not JSON in UTF-8: {error}'}"
        ) from error


def _site(
    config: _Config, area_m: tuple[float, ...] | None, tag_height_m: tuple[float, ...] | None
) -> tuple[Site, list[str]]:
    arrays: dict[str, dict[str, Any]] = {}
    anchors, notes = [], list[str]()
    for locator in config.locators:
        array = _array(locator.id, locator.config or config, notes)
        name = next((name for name, other in arrays.items() if other == array), f"board{len(arrays) + 1}")
        arrays[name] = array
        position_m = tuple(locator.coordinate.model_dump().values())
        anchors.append(
            {"id": canonical_id(locator.id), "position_m": position_m, "array": name} | _pose(locator.orientation)
        )

    positions_m = np.array([anchor["position_m"] for anchor in anchors])
    if area_m is None:
        area_m = tuple(np.round([*positions_m.min(axis=0)[:2] - MARGIN_M, *positions_m.max(axis=0)[:2] + MARGIN_M], 1))
        notes.append(f"The area is a guess, {MARGIN_M:g} m beyond the locators: give --area, or edit [area].")
    if tag_height_m is None:
        tag_height_m = TAG_HEIGHT_M
        notes.append("Tags are taken to be {} to {} m high: give --tag-height, or edit [area].".format(*TAG_HEIGHT_M))
    settings = [locator.config or config for locator in config.locators]
    if any(each.antennamode is None for each in settings):
        notes.append(
            "The board is a guess, BRD4191A, since the file gives no antennaMode: newer hosts detect the board, and "
            "older ones had BRD4185A. Check `board` under [arrays]; IQ reports need the right one."
        )
    sends_iq = all(each.reportmode.upper().startswith("IQ") for each in settings)
    if not sends_iq:
        notes.append(
            "Locators send angles by default. For IQ reports, start each host app with -c FILE, where FILE has "
            '"reportMode": "IQREPORT", and put model = "builtin" at the top of the site file.'
        )
    if any(each.azimuthmask or each.elevationmask for each in settings):
        notes.append("Angle masks are left out: the area does their job.")
    shares_counter = all(each.ctemode.upper() != "CONN" for each in settings)
    if not shares_counter:
        notes.append("In CONN mode the locators share no counter, so are joined only by time: use SILABS or CONNLESS.")
    heights_m = [*positions_m[:, 2], *tag_height_m]
    area = {
        "min_m": (*area_m[:2], min(0, *heights_m)),
        "max_m": (*area_m[2:], round(max(heights_m) + 0.1, 1)),
        "tag_height_m": (tag_height_m[0], tag_height_m[-1]),
    }
    name, model = config.id.removeprefix("positioning-"), BUILTIN.name if sends_iq and shares_counter else None
    return Site.model_validate(
        {"name": name, "model": model, "area": area, "arrays": arrays, "anchors": anchors}
    ), notes


def _array(locator_id: str, config: _LocatorConfig, notes: list[str]) -> dict[str, Any]:
    mode = (config.antennamode or "4x4_dp_ura").lower().removeprefix("sl_rtl_aox_").removeprefix("array_type_")
    if mode not in BOARD_OF_MODE:
        known = ", ".join(BOARD_OF_MODE).upper()
        raise InputError(f"locator {locator_id}: antennaMode {config.antennamode!r} is none of {known}")
    board, pattern = BOARD_OF_MODE[mode], config.antennaarray or None
    patches = BOARD_MODES[board].pattern
    if pattern and (len(pattern) != len(patches) or not set(pattern) <= set(patches)):
        note = f"An antennaArray does not list the {len(patches)} patches of {board}, so its locator ignores it."
        notes += [note] * (note not in notes)
        pattern = None
    return {"board": board, "pattern": pattern, "slot_us": config.slotduration}


def _pose(orientation: _Vector) -> dict[str, float]:
    """Turn the vendor's Rz(z) Ry(y) Rx(x) into yaw, pitch and roll."""
    rotation = world_from_anchor(orientation.z, -orientation.y, orientation.x) @ LOCATOR_FROM_ANCHOR
    angles_deg = yaw_pitch_roll_deg(rotation).round(4) + 0  # Adding zero turns -0.0 into 0.0.
    return dict(zip(("yaw_deg", "pitch_deg", "roll_deg"), angles_deg.tolist(), strict=True))
