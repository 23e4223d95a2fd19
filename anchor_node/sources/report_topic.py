"""The `report/<anchor>` topic: JSON arrays of recording rows, from any hardware."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from itertools import chain, compress, count, repeat
from operator import itemgetter
from typing import Any

import numpy as np
import orjson

from crossfix.anchor_node.level_meter import SignalLevel
from crossfix.anchor_node.sources.base import Source, Wanted, wanted_rows
from crossfix.anchor_node.vendors.cte_reports import sample_column, with_phasors
from crossfix.shared.errors import InputError
from crossfix.shared.reports import Reports
from crossfix.shared.reports.bad_rows import BadRows, Reject
from crossfix.shared.reports.ids import id_key
from crossfix.shared.reports.rows import (
    MAX_TIME_S,
    MEASUREMENT_COLUMNS,
    NUMBER_COLUMN,
    TEXT_COLUMNS,
    Coded,
    is_valid_tag,
    refuse_misspelt,
    reports_from_columns,
)
from crossfix.shared.site import Site
from crossfix.shared.transport.backlog import BacklogFilter
from crossfix.shared.transport.broker import Message
from crossfix.shared.transport.drops import BadMessageError, Drops
from crossfix.shared.transport.readings import READING_KEYS, Readings
from crossfix.shared.transport.telemetry import telemetry_messages
from crossfix.shared.transport.topics import Topics

MAX_ROWS = 50_000
#: A row of the largest array has 128 keys for its IQ, and a dozen others.
MAX_KEYS = 200
#: Rows times keys. A message of the largest size that the broker connection takes holds about half as many values.
MAX_CELLS = 2_000_000
#: Where a key spoils a message, its rows are tried again by the keys that each has, up to this many kinds of row.
MAX_ROW_KINDS = 16
#: Rows with no telemetry are read for their clock this often, so that a stored press is known for one.
CLOCK_S = 1.0
_MEASURED = (*MEASUREMENT_COLUMNS, "samples")

Row = dict[str, Any]


class ReportTopic(Source):
    """Rows need no `anchor`, since the topic names it. Arrival is their time: a `time_s` only shows up a backlog."""

    name = "report"
    whole_packets = False

    def __init__(self, site: Site, anchor: int, drops: Drops) -> None:
        self._site, self._drops = site, drops
        self._anchor_id = site.anchor_ids[anchor]
        self._topics, self._readings = Topics(site.name), Readings(drops)
        self._topic = self._topics.of("report", self._anchor_id)
        self.subscriptions = (self._topic,)
        #: The second follows the same clock for telemetry, which is taken before any row is shed, and never dropped.
        self._backlog, self._telemetry_clock = BacklogFilter(drops), BacklogFilter(Drops(logged=False))
        self._clock_due_s = 0.0

    def read(self, messages: list[Message], now_s: float) -> list[Reports]:
        """Convert all messages with the same keys at once. A bad row is counted, and costs no other."""
        return [reports for keys, rows in self._alike(messages, now_s) for reports in self._sift(keys, rows, now_s)]

    def read_wanted(self, messages: list[Message], wanted: Wanted, now_s: float) -> list[Reports]:
        """See `Source`. A row that is shed is parsed, but not converted."""
        batches = []
        for keys, rows in self._alike(messages, now_s):
            bad = BadRows(len(rows))
            tags, counter = _texts("tag", rows, bad), _numbers(["sequence"], rows, bad)["sequence"]
            # Any other row goes on, to be refused with its cause or taken as one with no counter.
            sound = tags.map(is_valid_tag, bool) & (counter >= 0) & (counter < 2**53)
            kept = ~sound
            kept[sound] = wanted_rows(tags.values()[sound], counter[sound].astype(np.int64), wanted)
            batches += self._sift(keys, list(compress(rows, kept.tolist())), now_s) if kept.any() else []
        return batches

    def listen(self, messages: list[Message], now_s: float) -> list[SignalLevel]:
        """Read only the keys that mean the same for any array."""
        rows = [row for _, rows in self._parse_all(messages, now_s) for row in rows]
        tags = _texts("tag", rows, BadRows(len(rows))).values()
        return [SignalLevel(tag, row.get("rssi_dbm"), row.get("range_m")) for tag, row in zip(tags, rows, strict=True)]

    def take_messages(self) -> list[Message]:
        """See `Source`."""
        records = self._readings.take()
        return telemetry_messages(self._topics, self._anchor_id, records) if records else []

    def _alike(self, messages: list[Message], now_s: float) -> list[tuple[frozenset[str], list[Row]]]:
        """Return the rows of all messages, by the keys that each message has."""
        alike: dict[frozenset[str], list[Row]] = defaultdict(list)
        for keys, rows in self._parse_all(messages, now_s):
            alike[keys] += rows
        return [(keys, rows) for keys, rows in alike.items() if rows]

    def _parse_all(self, messages: list[Message], now_s: float) -> Iterator[tuple[frozenset[str], list[Row]]]:
        for message in messages:
            if message.topic == self._topic:
                try:
                    keys, rows = self._parse(message)
                except BadMessageError as error:
                    self._drops.refuse(self._topic, error)
                    continue
                if not keys.isdisjoint(READING_KEYS):
                    rows = self._take_telemetry(keys, rows, now_s)
                elif "time_s" in keys and now_s >= self._clock_due_s:
                    self._clock_due_s = now_s + CLOCK_S
                    self._telemetry_clock.live(_clock_s(rows), now_s)
                yield keys, rows

    def _take_telemetry(self, keys: frozenset[str], rows: list[Row], now_s: float) -> list[Row]:
        """Take what the rows say of their tags, and return those that are not there for that alone."""
        ages_s = self._telemetry_clock.ages_s(_clock_s(rows), now_s).tolist() if "time_s" in keys else repeat(0.0)
        measured = []
        for row, tag, age_s in zip(rows, _texts("tag", rows, BadRows(len(rows))).values(), ages_s, strict=False):
            says = is_valid_tag(tag) and not row.keys().isdisjoint(READING_KEYS)
            if says:
                self._readings.add(tag, row, now_s, age_s)
            if not says or not row.keys().isdisjoint(_MEASURED):
                measured.append(row)
        return measured

    def _parse(self, message: Message) -> tuple[frozenset[str], list[Row]]:
        if message.retain:
            raise BadMessageError("it was retained by the broker, so its age is unknown", "stale")
        try:
            parsed = orjson.loads(message.payload)
        except orjson.JSONDecodeError as error:
            raise BadMessageError(f"it is not JSON: {error}") from error
        items = parsed if isinstance(parsed, list) else [parsed]
        rows = [item for item in items if type(item) is dict] if len(items) <= MAX_ROWS else []
        if items and not rows:
            raise BadMessageError(f"it must be an array of at most {MAX_ROWS} objects")
        keys = frozenset[str]().union(*rows)
        if len(keys) > MAX_KEYS or len(keys) * len(rows) > MAX_CELLS:
            limits = f"it may use at most {MAX_KEYS} different keys, and its rows times its keys may be {MAX_CELLS:,}"
            raise BadMessageError(limits, "oversize")
        if len(rows) < len(items):
            self._drop_rows(len(items) - len(rows), "it is not an object")
        return keys, rows

    def _sift(self, keys: frozenset[str], rows: list[Row], now_s: float) -> list[Reports]:
        """Convert rows together; or, if their keys do not go together, each kind of row alone."""
        try:
            return [self._convert(keys, rows, now_s)]
        except InputError as error:
            kinds: dict[frozenset[str], list[Row]] = defaultdict(list)
            for row in rows:
                kinds[frozenset(row)].append(row)
            if not 1 < len(kinds) <= MAX_ROW_KINDS:
                self._drop_rows(len(rows), str(error))
                return []
        return [reports for own_keys, own in kinds.items() for reports in self._sift(own_keys, own, now_s)]

    def _convert(self, keys: frozenset[str], rows: list[Row], now_s: float) -> Reports:
        refuse_misspelt(keys | {"time_s", "anchor"})
        if keys.isdisjoint(MEASUREMENT_COLUMNS) and "samples" not in keys:
            raise InputError("it has no measurement: samples, i0, q0, ..., azimuth_deg, range_m or rssi_dbm")
        bad = BadRows(len(rows))
        columns: dict[str, Any] = {key: _texts(key, rows, bad) for key in keys.intersection(TEXT_COLUMNS)}
        columns |= _numbers([key for key in keys - {"time_s"} if NUMBER_COLUMN.fullmatch(key)], rows, bad)
        if "anchor" in columns:
            named, own = columns["anchor"], ("", id_key(self._anchor_id))
            others = named.map(lambda name: id_key(name) not in own, bool)
            bad(others, lambda row: f"it is a row of anchor {named.names[named.index[row]][:80]!r}")
        columns |= {"anchor": Coded([self._anchor_id], np.zeros(len(rows), int)), "time_s": np.full(len(rows), now_s)}
        reports = reports_from_columns(self._site, columns, bad)
        samples = None
        if "samples" in keys:
            samples = sample_column([row.get("samples") for row in rows], reports.channel, bad)
        if bad.first:
            self._drop_rows(int(bad.mask.sum()), str(bad.first))
        kept = ~bad.mask
        if "time_s" in keys:
            kept[kept] = self._backlog.live(_clock_s(rows)[kept], now_s)
        if samples is not None:
            return with_phasors(self._site, reports[kept], samples[kept], self._drops)[0]
        return reports if kept.all() else reports[kept]

    def _drop_rows(self, rows: int, cause: str) -> None:
        self._drops.count("malformed", rows, f"refused a row on {self._topic}: {cause}")


def _texts(key: str, rows: list[Row], reject: Reject) -> Coded:
    """A whole number may stand for an id."""
    cells = [row.get(key) for row in rows]
    if not {str, int, type(None)}.issuperset(map(type, cells)):
        cells = [int(cell) if type(cell) is float and cell.is_integer() else cell for cell in cells]
        reject(np.array([type(cell) not in (str, int, type(None)) for cell in cells]), lambda _: f"{key} must be text")
        cells = [cell if type(cell) in (str, int) else None for cell in cells]
    codes = dict(zip(dict.fromkeys(cells), count()))
    names = ["" if cell is None else str(cell).strip() for cell in codes]
    return Coded(names, np.fromiter(map(codes.__getitem__, cells), int, len(cells)))


def _numbers(keys: list[str], rows: list[Row], reject: Reject) -> dict[str, np.ndarray]:
    """Return some columns (row,). They are read in one pass if every row has them all."""
    if len(keys) > 1:
        with suppress(KeyError, TypeError, ValueError):
            cells = chain.from_iterable(map(itemgetter(*keys), rows))
            return dict(zip(keys, np.fromiter(cells, float).reshape(len(rows), len(keys)).T, strict=True))
    return {key: _column(key, rows, reject) for key in keys}


def _column(key: str, rows: list[Row], reject: Reject) -> np.ndarray:
    cells = [row.get(key) for row in rows]
    try:
        return np.fromiter(cells, float, len(rows))
    except (TypeError, ValueError):
        values = list(map(_number, cells))
        reject(np.array([value is None for value in values]), lambda _: f"{key} must be a number")
        return np.array(values, float)


def _clock_s(rows: list[Row]) -> np.ndarray:
    """Return (row,) each row's own time, with NaN for one that is neither in seconds nor ISO 8601."""
    cells = [row.get("time_s") for row in rows]
    try:
        clock_s = np.fromiter(cells, float, len(rows))
    except (TypeError, ValueError):
        clock_s = np.array(list(map(_moment_s, cells)), float)
    return np.where(np.abs(clock_s) < MAX_TIME_S, clock_s, np.nan)


def _moment_s(cell: Any) -> float | None:
    try:
        moment = datetime.fromisoformat(cell)
    except (TypeError, ValueError):
        return _number(cell)
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def _number(cell: Any) -> float | None:
    try:
        return np.nan if cell is None else float(cell)
    except (TypeError, ValueError):
        return None
