"""Pushing locations to an omlox hub, in the shape of the public Hub API 2.0."""

import math
import re
import threading
from http import HTTPStatus

import httpx
import orjson

from crossfix.fusion_server.outputs import Output
from crossfix.fusion_server.outputs.endpoint import Endpoint, iso_time
from crossfix.fusion_server.outputs.settings import Omlox
from crossfix.fusion_server.outputs.tokens import Tokens
from crossfix.fusion_server.outputs.trackables import Trackables
from crossfix.fusion_server.tags.records import Position
from crossfix.fusion_server.view import ServerView
from crossfix.shared.site.building import Building
from crossfix.shared.site.world import DEGREE_KEYS

LOCATIONS_PER_REQUEST = 500
#: A floor this little below the ground's level is still the ground floor, and no basement.
SUNKEN_M = 1.5
_MAC = re.compile(r"(?:ble-pd-)?((?:[0-9a-f]{2}[:-]?){5}[0-9a-f]{2})", re.IGNORECASE)


def provider_id(tag: str) -> str:
    """Write a tag's id as omlox wants it: a MAC address as an upper-case EUI-64, and any other id as it is."""
    if match := _MAC.fullmatch(tag):
        digits = re.sub("[:-]", "", match[1]).upper()
        return f"{digits[:6]}FFFE{digits[6:]}"
    return tag


def location_of(position: Position, building: Building, hub: Omlox, trackables: list[str]) -> dict[str, object]:
    """Make an omlox Location. The ground floor is 0 and basements are negative, and z is the height above the floor."""
    names = building.floor_names
    floor = names.index(position["floor"]) if position["floor"] in names else 0
    basements = int((building.levels_m < hub.ground_level_m - SUNKEN_M).sum()) if position["floor"] else 0
    height_m = round(position["z_m"] - float(building.levels_m[floor]), 4)
    degrees = {key: value for key in DEGREE_KEYS if (value := position.get(key)) is not None}
    return {
        "position": {"type": "Point", "coordinates": [position["x_m"], position["y_m"], height_m]},
        "crs": "local",
        "source": str(hub.zone_id),
        "provider_type": "unknown",  # There is no type for Bluetooth direction finding.
        "provider_id": provider_id(position["tag"]),
        "timestamp_generated": iso_time(position["time_s"]),
        "accuracy": position["radius95_m"],
        "floor": floor - basements,
        "elevation_ref": "floor",
        "speed": round(math.hypot(position["vx_m_s"], position["vy_m_s"]), 3),
        "properties": {"tag": position["tag"], "name": position.get("name"), "zones": position["zones"]} | degrees,
    } | ({"trackables": trackables} if trackables else {})


class OmloxOutput(Output):
    """Its own thread sends each tag's latest position, if that is new. Nothing queues while the hub is away."""

    def __init__(self, hub: Omlox, server: ServerView) -> None:
        root = httpx.URL(hub.url.get_secret_value())
        self._endpoint = Endpoint("omlox hub", root.copy_with(path=root.path.rstrip("/") + "/providers/locations"))
        self._tokens, self._trackables = Tokens.of(hub), Trackables(self._endpoint, hub.zone_id)
        self._hub, self._server, self._stop = hub, server, threading.Event()
        #: By tag, the time of the last position that the hub took.
        self._sent_s: dict[str, float] = {}
        threading.Thread(target=self._run, name="omlox", daemon=True).start()

    def problems(self) -> dict[str, str | None]:
        """Say how the hub is doing."""
        return {self._endpoint.name: self._tokens.problem or self._endpoint.problem}

    def close(self) -> None:
        """Stop."""
        self._stop.set()

    def _run(self) -> None:
        while not self._endpoint.gone and not self._stop.wait(max(self._hub.interval_s, self._endpoint.wait_s)):
            self._push()
        self._endpoint.close()
        self._tokens.close()

    def _push(self) -> None:
        server, hub = self._server, self._hub
        latest = server.team.latest()
        self._sent_s = {tag: time_s for tag, time_s in self._sent_s.items() if tag in latest}
        new = [p for tag, p in latest.items() if self._sent_s.get(tag) != p["time_s"] and "restored" not in p]
        for start in range(0, len(new), LOCATIONS_PER_REQUEST):
            if (headers := self._tokens.headers()) is None:
                return
            self._trackables.refresh(headers)
            batch = server.forgotten.remaining(new[start : start + LOCATIONS_PER_REQUEST])
            building, trackables = server.site.building, self._trackables.of
            locations = [location_of(each, building, hub, trackables(provider_id(each["tag"]))) for each in batch]
            if not server.may_act():
                return
            if not self._endpoint.send(hub.method, orjson.dumps(locations), headers):
                if self._endpoint.status == HTTPStatus.UNAUTHORIZED:
                    self._tokens.refused()
                return
            self._sent_s.update((position["tag"], position["time_s"]) for position in batch)
