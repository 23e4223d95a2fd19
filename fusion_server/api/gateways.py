"""Enrolling the tags that gateways hear: what is near one, and tags' keys."""

import base64
import re
import time
from contextlib import suppress
from typing import Annotated

import orjson
from fastapi import APIRouter, Depends, HTTPException, Query, Request, Response
from typing_extensions import TypedDict

from crossfix.fusion_server.api.common import TagId, View, json, problems
from crossfix.fusion_server.api.guard import needs
from crossfix.fusion_server.api.saving import read_body
from crossfix.fusion_server.api.small_body import request_body
from crossfix.fusion_server.gateways.nearby import Device
from crossfix.fusion_server.gateways.reader import GatewayReader
from crossfix.shared.errors import InputError

router = APIRouter(tags=["commissioning"], dependencies=needs("admin", "all"), responses=problems(403))

KEY_NAMES, KEY_BYTES, MAX_BODY_BYTES = ("irk", "bthome_key"), 16, 1000
_KEY = {"type": ["string", "null"], "description": "16 bytes in hex or Base64. Null removes the key."}
_SCHEMA = {"type": "object", "properties": dict.fromkeys(KEY_NAMES, _KEY), "additionalProperties": False}


async def _keys(request: Request) -> dict[str, bytes | None]:
    """Read the body by hand: FastAPI's own errors would quote it."""
    given = None
    with suppress(orjson.JSONDecodeError):
        given = orjson.loads(await read_body(request, MAX_BODY_BYTES))
    if not isinstance(given, dict) or not given or given.keys() - KEY_NAMES:
        raise InputError("the body must be a JSON object with irk, bthome_key or both")
    return {name: None if text is None else _key(name, text) for name, text in given.items()}


def _key(name: str, text: object) -> bytes:
    if isinstance(text, str):
        digits = re.sub(r"^(0x|irk:)|[\s:-]", "", text.strip(), flags=re.IGNORECASE)
        if re.fullmatch(r"[0-9A-Fa-f]{32}", digits):
            return bytes.fromhex(digits)
        if re.fullmatch(r"[A-Za-z0-9+/]{22}==", text.strip()):
            return base64.b64decode(text)
    raise InputError(f"the {name} must be {KEY_BYTES} bytes: 32 hex digits, or 24 characters of Base64")


class NearbyDevices(TypedDict):
    """The strongest first."""

    devices: list[Device]


class KeysHeld(TypedDict):
    """Which keys a tag has. No route gives a key itself."""

    irk: bool
    bthome_key: bool
    #: Why its last telemetry was refused, if it was. Only the server of partition 0 knows.
    problem: str | None


@router.get("/radios/nearby", response_model=NearbyDevices)
async def list_nearby(server: View, radio: Annotated[str, Query(max_length=64)]) -> Response:
    """List all that a gateway hears, strangers too. Keep asking: it notes them only while someone does."""
    return json({"devices": server.gateways.nearby.look(radio, time.monotonic())})


@router.get("/tags/{id}/keys", response_model=KeysHeld)
async def get_keys(server: View, id: TagId) -> Response:
    """Tell which keys a tag has."""
    return _held(server.gateways, id)


@router.patch(
    "/tags/{id}/keys",
    response_model=KeysHeld,
    responses=problems(404, 413, 503),
    openapi_extra=request_body(_SCHEMA),
)
def enter_keys(server: View, id: TagId, keys: Annotated[dict[str, bytes | None], Depends(_keys)]) -> Response:
    """Enter or remove a known tag's keys. Entering `bthome_key` again lets the tag's counter start anew."""
    if any(keys.values()) and id not in server.assets.by_tag:
        raise HTTPException(404, "only a known tag has keys: name it in the site file or as an asset first")
    server.gateways.keys.enter(id, keys)
    server.gateways.refusals.pop(id, None)
    return _held(server.gateways, id)


def _held(reader: GatewayReader, tag: str) -> Response:
    own = reader.keys.by_tag.get(tag)
    irk, bthome_key = bool(own and own.irk), bool(own and own.bthome_key)
    return json(KeysHeld(irk=irk, bthome_key=bthome_key, problem=reader.refusals.get(tag)))
