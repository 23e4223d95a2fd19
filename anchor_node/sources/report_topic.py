"""The `report/<anchor>` topic: JSON arrays of recording rows, from any hardware."""

import re
from collections import defaultdict
from datetime import UTC, datetime
from itertools import compress, repeat
from typing import Any

import numpy as np

from crossfix.anchor_node.level_meter import SignalLevel
from crossfix.anchor_node.sources.base import Source, Wanted, wanted_rows
from crossfix.anchor_node.sources.json_rows import Dictionaries, Rows, UsualRows, as_number, packet_in, parse_rows
from crossfix.anchor_node.vendors.cte_reports import sample_column, with_phasors
from crossfix.shared.errors import InputError
from crossfix.shared.reports import Reports
from crossfix.shared.reports.bad_rows import BadRows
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
from crossfix.shared.transport.drops import BadMessageError, Drops, RetainedError
from crossfix.shared.transport.readings import READING_KEYS, TelemetrySieve
from crossfix.shared.transport.telemetry import telemetry_messages
from crossfix.shared.transport.topics import Topics

#: Where a key spoils a message, its rows are tried again by the keys that each has, up to this many kinds of row.
MAX_ROW_KINDS = 16
#: Rows with no telemetry are read for their clock this often, so that a stored press is known for one.
CLOCK_S = 1.0
_MEASURED = (*MEASUREMENT_COLUMNS, "samples")
#: A message without this has no telemetry. JSON can spell any letter of a key as an escape.
_MAY_HAVE_TELEMETRY = re.compile(b"|".join([*(key.encode() for key in READING_KEYS), rb"\\u00[5-7]"]))


class ReportTopic(Source):
    """Rows need no `anchor`, since the topic names it. Arrival is their time: a `time_s` only shows up a backlog."""

    name = "report"
    whole_packets = False

    def __init__(self, site: Site, anchor: int, drops: Drops) -> None:
        self._site, self._drops = site, drops
        self._anchor_id = site.anchor_ids[anchor]
        self._topics, self._readings = Topics(site.name), TelemetrySieve(drops)
        self._topic = self._topics.of("report", self._anchor_id)
        self.subscriptions = (self._topic,)
        #: Both follow the sender's clock. Telemetry has its own, as it is read before rows are shed, and never dropped.
        self._backlog, self._telemetry_clock = BacklogFilter(drops), BacklogFilter(Drops(logged=False))
        self._clock_due_s = 0.0
        self._usual = UsualRows()
        #: The messages that were dropped unread, and may have telemetry.
        self._salvaged: list[bytes] = []

    def read(self, messages: list[Message], now_s: float) -> list[Reports]:
        """Convert all messages with the same keys at once. A bad row is counted, and costs no other."""
        return self._read(self._payloads(messages), now_s)

    def read_wanted(self, messages: list[Message], wanted: Wanted, now_s: float) -> list[Reports]:
        """See `Source`. A message of one packet is shed before it is parsed, unless it has telemetry."""
        payloads, batches = self._payloads(messages), []
        packets = list(map(packet_in, payloads))
        if single := list(filter(None, packets)):
            names, counters = zip(*single, strict=True)
            kept = wanted_rows(np.array(names, object), np.array(counters), wanted)
            batches = self._read(list(compress(compress(payloads, packets), kept.tolist())), now_s)
        for rows in self._alike([each for each, packet in zip(payloads, packets, strict=True) if not packet], now_s):
            bad = BadRows(len(rows))
            tags, counter = rows.texts("tag", bad), rows.numbers(["sequence"], bad)["sequence"]
            # Any other row goes on, to be refused with its cause or taken as one with no counter.
            sound = tags.map(is_valid_tag, bool) & (counter >= 0) & (counter < 2**53)
            kept = ~sound
            kept[sound] = wanted_rows(tags.values()[sound], counter[sound].astype(np.int64), wanted)
            batches += self._sift(rows.where(kept), now_s) if kept.any() else []
        return batches

    def listen(self, messages: list[Message], now_s: float) -> list[SignalLevel]:
        """Read only the keys that mean the same for any array."""
        return [
            level
            for rows in self._alike(self._payloads(messages), now_s)
            for level in map(SignalLevel, _tags(rows), rows.cells("rssi_dbm"), rows.cells("range_m"))
        ]

    def salvage(self, message: Message) -> None:
        """See `Source`. A search of its bytes takes a fraction of the time that reading it would."""
        if message.topic == self._topic and not message.retain and _MAY_HAVE_TELEMETRY.search(message.payload):
            self._salvaged.append(message.payload)

    def take_messages(self) -> list[Message]:
        """See `Source`."""
        records = self._readings.take()
        return telemetry_messages(self._topics, self._anchor_id, records) if records else []

    def _payloads(self, messages: list[Message]) -> list[bytes]:
        payloads = []
        for topic, payload, retain, _ in messages:
            if topic == self._topic and not retain:
                payloads.append(payload)
            elif topic == self._topic:
                stale = RetainedError()
                self._drops.refuse(topic, stale)
        return payloads

    def _read(self, payloads: list[bytes], now_s: float) -> list[Reports]:
        return [reports for rows in self._alike(payloads, now_s) for reports in self._sift(rows, now_s)]

    def _alike(self, payloads: list[bytes], now_s: float) -> list[Rows]:
        """Return the rows of all messages, by the keys that each message has, and take their telemetry."""
        if self._salvaged:
            salvaged, self._salvaged = self._salvaged, []
            self._parse(salvaged, now_s)
        if not payloads:
            return []
        usual, others = self._usual.parse(payloads)
        if usual:
            self._follow_clock(usual, now_s)
        alike = self._parse(others, now_s)
        if alike and len(most := max(alike, key=len)) > len(usual or ()) and most.keys.isdisjoint(READING_KEYS):
            self._usual.learn(most, now_s)
        return [usual, *alike] if usual else [*alike]

    def _parse(self, payloads: list[bytes], now_s: float) -> list[Dictionaries]:
        """As `_alike`, for messages that are parsed into dictionaries."""
        alike: dict[frozenset[str], list[Any]] = defaultdict(list)
        for payload in payloads:
            try:
                rows, strays = parse_rows(payload)
            except BadMessageError as error:
                self._drops.refuse(self._topic, error)
                continue
            if strays:
                self._drop_rows(strays, "it is not an object")
            if rows.keys.isdisjoint(READING_KEYS):
                self._follow_clock(rows, now_s)
                alike[rows.keys] += rows.items
            else:
                alike[rows.keys] += self._take_telemetry(rows, now_s)
        return [Dictionaries(keys, items) for keys, items in alike.items() if items]

    def _follow_clock(self, rows: Rows, now_s: float) -> None:
        if "time_s" in rows.keys and now_s >= self._clock_due_s:
            self._clock_due_s = now_s + CLOCK_S
            self._telemetry_clock.live(_clock_s(rows), now_s)

    def _take_telemetry(self, rows: Dictionaries, now_s: float) -> list[Any]:
        """Take what the rows say of their tags, and return those that are not there for that alone."""
        ages_s = self._telemetry_clock.ages_s(_clock_s(rows), now_s).tolist() if "time_s" in rows.keys else repeat(0.0)
        measured = []
        for row, tag, age_s in zip(rows.items, _tags(rows), ages_s, strict=False):
            says = is_valid_tag(tag) and not row.keys().isdisjoint(READING_KEYS)
            if says:
                self._readings.add(tag, row, now_s, age_s)
            if not says or not row.keys().isdisjoint(_MEASURED):
                measured.append(row)
        return measured

    def _sift(self, rows: Rows, now_s: float) -> list[Reports]:
        """Convert rows together; or, if their keys do not go together, each kind of row alone."""
        try:
            return [self._convert(rows, now_s)]
        except InputError as error:
            kinds: dict[frozenset[str], list[Any]] = defaultdict(list)
            for row in rows.items if isinstance(rows, Dictionaries) else ():
                kinds[frozenset(row)].append(row)
            if not 1 < len(kinds) <= MAX_ROW_KINDS:
                self._drop_rows(len(rows), str(error))
                return []
        return [reports for keys, own in kinds.items() for reports in self._sift(Dictionaries(keys, own), now_s)]

    def _convert(self, rows: Rows, now_s: float) -> Reports:
        keys = rows.keys
        refuse_misspelt(keys | {"time_s", "anchor"})
        if keys.isdisjoint(MEASUREMENT_COLUMNS) and "samples" not in keys:
            raise InputError("it has no measurement: samples, i0, q0, ..., azimuth_deg, range_m or rssi_dbm")
        bad = BadRows(len(rows))
        columns: dict[str, Any] = {key: rows.texts(key, bad) for key in keys.intersection(TEXT_COLUMNS)}
        columns |= rows.numbers([key for key in keys - {"time_s"} if NUMBER_COLUMN.fullmatch(key)], bad)
        if "anchor" in columns:
            named, own = columns["anchor"], ("", id_key(self._anchor_id))
            others = named.map(lambda name: id_key(name) not in own, bool)
            bad(others, lambda row: f"it is a row of anchor {named.names[named.index[row]][:80]!r}")
        columns |= {"anchor": Coded([self._anchor_id], np.zeros(len(rows), int)), "time_s": np.full(len(rows), now_s)}
        reports = reports_from_columns(self._site, columns, bad)
        samples = None
        if "samples" in keys:
            samples = sample_column(rows.cells("samples"), reports.channel, bad)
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


def _tags(rows: Rows) -> np.ndarray:
    """Return str objects (row,), with "" for a tag that is no text."""
    return rows.texts("tag", BadRows(len(rows))).values()


def _clock_s(rows: Rows) -> np.ndarray:
    """Return (row,) each row's own time, with NaN for one that is neither in seconds nor ISO 8601."""
    cells = rows.cells("time_s")
    try:
        clock_s = np.fromiter(cells, float, len(rows))
    except (TypeError, ValueError, OverflowError):
        clock_s = np.array(list(map(_moment_s, cells)), float)
    return np.where(np.abs(clock_s) < MAX_TIME_S, clock_s, np.nan)


def _moment_s(cell: Any) -> float | None:
    try:
        moment = datetime.fromisoformat(cell)
    except (TypeError, ValueError):
        return as_number(cell)
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
