"""The `report/<anchor>` topic: JSON arrays of recording rows, from any hardware."""

from collections import defaultdict
from typing import Any

import numpy as np
import orjson

from crossfix.anchor_node.sources.base import Source
from crossfix.shared.errors import InputError
from crossfix.shared.reports import Reports
from crossfix.shared.reports.rows import (
    MEASUREMENT_COLUMNS,
    NUMBER_COLUMN,
    TEXT_COLUMNS,
    refuse_misspelt,
    reports_from_columns,
)
from crossfix.shared.site import Site
from crossfix.shared.transport.broker import Message
from crossfix.shared.transport.drops import BadMessageError, Drops
from crossfix.shared.transport.topics import Topics

MAX_ROWS = 50_000

Row = dict[str, Any]


class ReportTopic(Source):
    """Rows need no `time_s`, since arrival is their time, and no `anchor`, since the topic names it."""

    name = "report"
    whole_packets = False

    def __init__(self, site: Site, anchor: int, drops: Drops) -> None:
        self._site, self._drops = site, drops
        self._anchor_id = site.anchor_ids[anchor]
        self._topic = Topics(site.name).of("report", self._anchor_id)
        self.subscriptions = (self._topic,)

    def read(self, messages: list[Message], now_s: float) -> list[Reports]:
        """Convert all messages with the same keys at once."""
        alike: dict[frozenset[str], list[list[Row]]] = defaultdict(list)
        for message in messages:
            if message.topic == self._topic:
                try:
                    if rows := _rows(message):
                        alike[frozenset().union(*rows)].append(rows)
                except BadMessageError as error:
                    self._drops.refuse(self._topic, error)
        return [reports for keys, group in alike.items() for reports in self._sift(keys, group, now_s)]

    def _sift(self, keys: frozenset[str], group: list[list[Row]], now_s: float) -> list[Reports]:
        """Convert a group of messages, halving it until any bad ones stand alone."""
        try:
            return [self._convert(keys, [row for rows in group for row in rows], now_s)]
        except (BadMessageError, InputError) as error:
            if len(group) == 1:
                self._drops.refuse(self._topic, BadMessageError(str(error)))
                return []
        half = len(group) // 2
        return self._sift(keys, group[:half], now_s) + self._sift(keys, group[half:], now_s)

    def _convert(self, keys: frozenset[str], rows: list[Row], now_s: float) -> Reports:
        columns = {key: _texts(key, rows) for key in keys.intersection(TEXT_COLUMNS)}
        columns |= {key: _numbers(key, rows) for key in keys - {"time_s"} if NUMBER_COLUMN.fullmatch(key)}
        if others := set(columns.get("anchor", ())) - {"", self._anchor_id}:
            raise BadMessageError(f"it has a row of anchor {others.pop()!r}")
        refuse_misspelt(keys | {"time_s", "anchor"})
        if keys.isdisjoint(MEASUREMENT_COLUMNS):
            raise BadMessageError("it has no measurement: i0, q0, ..., azimuth_deg or range_m")
        columns |= {"anchor": np.full(len(rows), self._anchor_id, object), "time_s": np.full(len(rows), now_s)}
        return reports_from_columns(self._site, columns)


def _rows(message: Message) -> list[Row]:
    if message.retain:
        raise BadMessageError("it was retained by the broker, so its age is unknown", "stale")
    try:
        parsed = orjson.loads(message.payload)
    except orjson.JSONDecodeError as error:
        raise BadMessageError(f"it is not JSON: {error}") from error
    rows = parsed if isinstance(parsed, list) else [parsed]
    if len(rows) > MAX_ROWS or not {dict}.issuperset(map(type, rows)):
        raise BadMessageError(f"it must be an array of at most {MAX_ROWS} objects")
    return rows


def _texts(key: str, rows: list[Row]) -> np.ndarray:
    cells = [row.get(key) for row in rows]
    if not {str, int, type(None)}.issuperset(map(type, cells)):
        raise BadMessageError(f"{key} must be text")
    return np.array(["" if cell is None else str(cell).strip() for cell in cells], object)


def _numbers(key: str, rows: list[Row]) -> np.ndarray:
    try:
        return np.fromiter([row.get(key) for row in rows], float, len(rows))
    except (TypeError, ValueError) as error:
        raise BadMessageError(f"{key} must be a number") from error
