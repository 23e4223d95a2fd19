"""Turning what a decoder found in a tag's packets into `Telemetry`, without the repeats."""

from collections.abc import Mapping
from typing import Any

from pydantic import ValidationError

from crossfix.shared.site.schema import explain
from crossfix.shared.transport.drops import Drops
from crossfix.shared.transport.telemetry import Telemetry

#: The keys under which a tag says something. `packet` and `age_s` only go with these.
READING_KEYS = ("battery_percent", "battery_v", "battery_low", "temperature_c", "moving", "button")
#: Readings that have not changed are sent again this often.
REPEAT_S = 5.0
#: A press with no packet number is sent this often for as long as it is heard. The server makes one event of it.
UNNUMBERED_PRESS_S = 0.5
MAX_TAGS = 100_000

_NO_PRESS = (None, False, "", "none")


class TelemetrySieve:
    """Every receiver hears every packet, and most packets say what the last one did. Times are monotonic."""

    def __init__(self, drops: Drops) -> None:
        self._drops, self._records = drops, list[Telemetry]()
        #: By tag, and by the keys of one kind of its frames: the values last sent, and until when they are no news.
        self._sent: dict[str, dict[tuple[str, ...], tuple[list[Any], float]]] = {}
        self._older: dict[str, dict[tuple[str, ...], tuple[list[Any], float]]] = {}
        self._turned_s = 0.0

    def add(self, tag: str, said: Mapping[str, Any], now_s: float, age_s: float = 0.0) -> None:
        """Take what one packet said, unchecked. A value that cannot be is counted, and costs none of the others."""
        values = {key: said[key] for key in READING_KEYS if said.get(key) is not None}
        if (button := values.pop("button", None)) not in _NO_PRESS:
            values |= {"button": "press" if button == 1 else button}
        if not values:
            return
        packet = said.get("packet")
        if now_s > self._turned_s + REPEAT_S or len(self._sent) > MAX_TAGS:
            self._older, self._sent, self._turned_s = self._sent, {}, now_s
        sent = self._sent[tag] = self._sent.get(tag) or self._older.get(tag) or {}
        content, keys = [*values.values(), packet if "button" in values else None], tuple(values)
        last, until_s = sent.get(keys, (None, 0.0))
        is_repeat = content == last and now_s < until_s
        if is_repeat and ("button" not in values or packet is None):
            return
        # A tag may repeat its last packet for good. That press is never news again, for as long as it is heard.
        sent[keys] = content, now_s + (UNNUMBERED_PRESS_S if "button" in values and packet is None else REPEAT_S)
        if is_repeat:
            self.add(tag, values | {"button": None}, now_s, age_s)
        else:
            self._keep(values | {"tag": tag, "packet": packet, "age_s": age_s})

    def take(self) -> list[Telemetry]:
        """Return the records that are new."""
        records, self._records = self._records, []
        return records

    def forget(self, tag: str) -> None:
        """Drop what a tag last said."""
        self._sent.pop(tag, None)
        self._older.pop(tag, None)

    def _keep(self, values: dict[str, Any]) -> None:
        try:
            self._records.append(Telemetry.model_validate(values))
        except ValidationError as error:
            self._drops.count("malformed", reason=f"refused a part of a tag's telemetry: {explain(error)}")
            wrong = {fault["loc"][0] for fault in error.errors()}
            rest = {key: value for key, value in values.items() if key not in wrong}
            if "tag" in rest and not rest.keys().isdisjoint(READING_KEYS):
                self._records.append(Telemetry.model_validate(rest))
