"""Which of an omlox hub's *trackables* (its name for the things that are followed) each tag belongs to.

Open Location Hub long raised fence events only for the `trackables` that a location names. Its later versions look
them up, but only for a location that names none. So a location names those that the hub has for its tag, and a
made-up one only if the hub is known to have none.
"""

import logging
import math
import time
from http import HTTPStatus
from uuid import UUID, uuid5

from pydantic import BaseModel, TypeAdapter, ValidationError

from crossfix.fusion_server.outputs.endpoint import Endpoint

log = logging.getLogger(__name__)

REFRESH_S = 60.0
MAX_LIST_BYTES = 64 << 20
_NO_SUCH_ROUTE = HTTPStatus.NOT_FOUND, HTTPStatus.METHOD_NOT_ALLOWED, HTTPStatus.NOT_IMPLEMENTED


class _Trackable(BaseModel):
    id: str
    location_providers: list[str] | None = None


_LIST: TypeAdapter[list[_Trackable] | list[str]] = TypeAdapter(list[_Trackable] | list[str])


class Trackables:
    """The hub's list, as last read. Use it from one thread."""

    def __init__(self, hub: Endpoint, zone_id: UUID) -> None:
        self._hub, self._zone_id = hub, zone_id
        #: The trackables' ids by provider id. None until the hub has told.
        self._listed: dict[str, list[str]] | None = None
        self._read_s, self._problem = -math.inf, ""

    def of(self, provider: str) -> list[str]:
        """Return the ids for a location's `trackables`."""
        if self._listed is None:
            return []
        return self._listed.get(provider) or [str(uuid5(self._zone_id, provider))]

    def refresh(self, headers: dict[str, str]) -> None:
        """Read the list again if that is due. If it cannot be read, the last one stays."""
        if time.monotonic() < self._read_s + REFRESH_S and (self._listed is not None or not self._hub.problem):
            return
        self._read_s, problem = time.monotonic(), ""
        # Open Location Hub lists whole trackables on the first route. The Hub API 2.0 has only their ids there.
        for route in ("trackables", "trackables/summary"):
            status, answer = self._hub.read(f"../{route}", headers, MAX_LIST_BYTES)
            try:
                found = [] if status in _NO_SUCH_ROUTE else _LIST.validate_json(answer)
            except ValidationError:
                problem = f"it answers {status} with no list" if status else "it does not answer"
                break
            if not any(isinstance(each, str) for each in found):
                self._listed = _by_provider([each for each in found if isinstance(each, _Trackable)])
                break
        if problem and problem != self._problem:
            log.warning("cannot read the trackables of %s: %s. It may raise no fence events", self._hub.name, problem)
        self._problem = problem


def _by_provider(trackables: list[_Trackable]) -> dict[str, list[str]]:
    listed: dict[str, list[str]] = {}
    for trackable in trackables:
        for provider in trackable.location_providers or ():
            listed.setdefault(provider, []).append(trackable.id)
    return listed
