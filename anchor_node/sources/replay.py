"""Playing one anchor's rows of a recording, in step with the other anchors."""

import logging
import math
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from crossfix.anchor_node.sources.base import Source
from crossfix.joining.recordings import read_joined
from crossfix.shared.reports import Reports
from crossfix.shared.site import Site
from crossfix.shared.transport.broker import Message
from crossfix.shared.transport.drops import BadMessageError
from crossfix.shared.transport.status import Roster
from crossfix.shared.transport.topics import SERVER_NODE, Topics

log = logging.getLogger(__name__)

#: Rows that are overdue by more than this, after a pause or a restart, are skipped.
MAX_LAG_S = 2.0


class Playback(Source):
    """Starts when every anchor and the server are up, which all anchors learn from the same status message.

    An anchor that restarts takes its place in the recording from the others' heartbeats. No clock is shared.
    """

    def __init__(self, site: Site, reports: Reports, first_s: float, last_s: float, speed: float) -> None:
        self._reports = reports[np.argsort(reports.time_s, kind="stable")]
        self._offsets_s = (self._reports.time_s - first_s) / speed
        self._duration_s = (last_s - first_s) / speed
        self._speed = speed
        self._played = 0
        self._start_s: float | None = None
        self._finished = False
        self._topics = Topics(site.name)
        self._roster = Roster([*site.anchor_ids, SERVER_NODE])
        self.subscriptions = (self._topics.of("status"),)
        log.info("the replay starts when the server and all %d anchors are up", len(site.anchors))

    def read(self, messages: list[Message], now_s: float) -> list[Reports]:
        """Return the rows whose time has come."""
        if self._start_s is None:
            self._start_s = self._agree_on_start(messages, now_s)
        if self._start_s is None:
            return []
        elapsed_s = now_s - self._start_s
        if elapsed_s > self._duration_s and not self._finished:
            self._finished = True
            log.info("the replay has ended")
        fresh, due = self._offsets_s.searchsorted([elapsed_s - MAX_LAG_S, elapsed_s], "right").tolist()
        start, self._played = max(self._played, fresh), due
        return [self._reports[start:due]] if start < due else []

    def due_s(self, now_s: float) -> float:
        """When the next row is to be played."""
        if self._start_s is None or self._played == len(self._offsets_s):
            return math.inf
        return self._start_s + float(self._offsets_s[self._played])

    def position_s(self, now_s: float) -> float | None:
        """How far the replay has come, in the recording's seconds."""
        return None if self._start_s is None else (now_s - self._start_s) * self._speed

    def depends_on(self, site: Site, anchor: int) -> str | None:
        """A recording is played to its end, whatever becomes of the site."""
        return None

    def _agree_on_start(self, messages: list[Message], now_s: float) -> float | None:
        for message in messages:
            kind, node = self._topics.parse(message.topic)
            with suppress(BadMessageError):  # The anchor itself counts these.
                status = self._roster.update(node, message.payload, now_s) if kind == "status" else None
                if status and status.online and status.replay_s is not None and not message.retain:
                    return now_s - status.replay_s / self._speed
        statuses = [self._roster.up(node, now_s) for node in self._roster.statuses]
        return now_s if all(status and status.replay_s is None for status in statuses) else None


class Replay(Playback):
    """Plays a recording."""

    name = "replay"

    def __init__(self, site: Site, anchor: int, recording: Path, speed: float) -> None:
        parts, first_s, last_s = [], math.inf, -math.inf
        for joined in read_joined(site, recording, calibrated=False, renumbered=True):
            time_s = joined.time_s
            first_s, last_s = min(first_s, time_s.min()), max(last_s, time_s.max())
            parts.append(replace(joined.reports, time_s=time_s[joined.fix])[joined.reports.anchor == anchor])
        super().__init__(site, Reports.concat(parts), first_s, last_s, speed)
