"""BTHome version 2, as bthome.io defines it: a byte about the device, and then objects, each an id and a value."""

from collections import deque
from collections.abc import Iterator
from typing import Any

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESCCM

from crossfix.fusion_server.gateways.frames import SERVICE_DATA
from crossfix.shared.transport.drops import BadMessageError

#: How a structure of BTHome begins.
BTHOME = SERVICE_DATA + bytes.fromhex("d2fc")
#: Gateways send at their own pace, so an earlier packet may come this long after a later one.
REORDER_S = 5.0

_ENCRYPTED, _HOLDS_ADDRESS = 0x01, 0x02
_ADDRESS_BYTES, _COUNTER_BYTES, _CHECK_BYTES = 6, 4, 4
#: Most objects do not carry their length, so reading must stop at an id that is not here.
_IDS_BY_SIZE = {
    1: bytes.fromhex("00 01 09 0f 10 11 3a 46 57 58 59 60 64 65") + bytes(range(0x15, 0x30)),
    2: bytes.fromhex("02 03 06 07 08 0c 0d 0e 12 13 14 3c 3d 3f 40 41 43 44 45 47 48 49 4a 51 52 56 5a 5d 5e 5f 61 f0"),
    3: bytes.fromhex("04 05 0a 0b 42 4b f2"),
    4: bytes.fromhex("3e 4c 4d 4e 4f 50 55 5b 5c 62 63 f1"),
}
_SIZES = {object_id: size for size, ids in _IDS_BY_SIZE.items() for object_id in ids}
_COMMAND, _TEXT, _RAW, _BUTTON = 0x3B, 0x53, 0x54, 0x3A
#: By id: the key of `Telemetry`, and the worth of one step. Only temperatures have a sign.
_NUMBERS: dict[int, tuple[str, float]] = {
    0x00: ("packet", 1),
    0x01: ("battery_percent", 1),
    0x0C: ("battery_v", 0.001),
    0x02: ("temperature_c", 0.01),
    0x45: ("temperature_c", 0.1),
    0x57: ("temperature_c", 1),
    0x58: ("temperature_c", 0.35),
}
#: 0x21, "motion", is what a sensor sees in its room, and says nothing of the tag itself.
_FLAGS = {0x15: "battery_low", 0x22: "moving"}
_PRESSES = {
    0x01: "press",
    0x02: "double_press",
    0x03: "triple_press",
    0x04: "long_press",
    0x05: "long_double_press",
    0x06: "long_triple_press",
    0x80: "hold_press",
    0xFE: "hold_press",  # Shelly's earlier firmware.
}


class ReplayGuard:
    """Lets each counter of one keyed tag through once. Times are monotonic."""

    def __init__(self, highest: int = -1) -> None:
        self.highest = highest
        #: No counter up to this one is new.
        self._settled = highest
        #: When each of the higher ones came.
        self._recent: deque[tuple[float, int]] = deque()

    def is_new(self, counter: int, now_s: float) -> bool:
        """Return False for another copy of a recent packet. Raise for an old one."""
        while self._recent and self._recent[0][0] < now_s - REORDER_S:
            self._settled = max(self._settled, self._recent.popleft()[1])
        if counter < self._settled:
            reason = "its counter has gone back. If that is from a new battery and no replay, enter its key again"
            raise BadMessageError(reason, "replayed")
        if counter == self._settled or any(counter == each for _, each in self._recent):
            return False
        self._recent.append((now_s, counter))
        self.highest = max(self.highest, counter)
        return True


def read_plain(structure: bytes) -> dict[str, Any]:
    """Return what the structure of a tag with no key says."""
    device, _, body = _parts(structure)
    if device & _ENCRYPTED:
        raise BadMessageError("it is encrypted, and the tag has no key", "no_key")
    return _readings(body)


def read_encrypted(structure: bytes, address: str, key: bytes, guard: ReplayGuard, now_s: float) -> dict[str, Any]:
    """Return what the structure of a tag with a key says, if it is new. The cipher is AES-CCM."""
    device, own_address, body = _parts(structure)
    if not device & _ENCRYPTED:
        raise BadMessageError("it is not encrypted, though the tag has a key", "wrong_key")
    if len(body) <= _COUNTER_BYTES + _CHECK_BYTES:
        raise BadMessageError("it is too short for encrypted BTHome")
    secret, count, check = body[:-8], body[-8:-4], body[-4:]
    nonce = (own_address or bytes.fromhex(address)) + structure[1:4] + count
    try:
        plain = AESCCM(key, _CHECK_BYTES).decrypt(nonce, secret + check, None)
    except InvalidTag:
        raise BadMessageError("the tag's key does not fit it", "wrong_key") from None
    counter = int.from_bytes(count, "little")
    return {"packet": counter} | _readings(plain) if guard.is_new(counter, now_s) else {}


def is_encrypted(structure: bytes) -> bool:
    """Say whether any structure is one of encrypted BTHome."""
    return structure.startswith(BTHOME) and len(structure) > len(BTHOME) and bool(structure[len(BTHOME)] & _ENCRYPTED)


def _parts(structure: bytes) -> tuple[int, bytes, bytes]:
    """Return the byte about the device, its address if the structure holds that, and the rest."""
    value = structure[len(BTHOME) :]
    if not value or value[0] >> 5 != 2:
        raise BadMessageError("it is not version 2 of BTHome")
    start = 1 + _ADDRESS_BYTES * bool(value[0] & _HOLDS_ADDRESS)
    if len(value) < start:
        raise BadMessageError("it is too short for BTHome")
    return value[0], value[1:start][::-1], value[start:]


def _readings(body: bytes) -> dict[str, Any]:
    """A repeated id is a second sensor or button. The first sensor counts, and whichever button is pressed."""
    said: dict[str, Any] = {}
    for object_id, value in _objects(body):
        if object_id in _NUMBERS:
            key, step = _NUMBERS[object_id]
            said.setdefault(key, round(int.from_bytes(value, "little", signed=key == "temperature_c") * step, 3))
        elif object_id in _FLAGS:
            said.setdefault(_FLAGS[object_id], bool(value[0]))
        elif object_id == _BUTTON and value[0] in _PRESSES:
            said.setdefault("button", _PRESSES[value[0]])
    return said


def _objects(body: bytes) -> Iterator[tuple[int, bytes]]:
    start = 0
    while start + 1 < len(body):
        object_id, first = body[start : start + 2]
        if object_id in (_TEXT, _RAW):
            size = 1 + first
        elif object_id == _COMMAND:
            size = 2 + (first & 0x1F)
        elif (size := _SIZES.get(object_id, 0)) == 0:
            return
        if start + 1 + size > len(body):
            return
        yield object_id, body[start + 1 : start + 1 + size]
        start += 1 + size
