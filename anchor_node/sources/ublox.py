"""u-blox anchors, on a serial port or behind a UDP relay."""

import logging
from collections import deque

import numpy as np

from crossfix.anchor_node.bursts import BurstSieve
from crossfix.anchor_node.sources.base import Source
from crossfix.anchor_node.sources.lines import Lines, NoInputError
from crossfix.anchor_node.sources.payloads import PayloadRelay
from crossfix.anchor_node.sources.silabs import POLL_S
from crossfix.anchor_node.vendors.ublox import (
    MARK,
    AngleLine,
    other_output,
    parse_lines,
    parse_payloads,
    reports_from_events,
)
from crossfix.shared.reports import Reports
from crossfix.shared.reports.ids import find_id
from crossfix.shared.site import Site
from crossfix.shared.transport.adverts import RawAdvert
from crossfix.shared.transport.backlog import BacklogFilter
from crossfix.shared.transport.broker import Message
from crossfix.shared.transport.drops import Drops

log = logging.getLogger(__name__)

#: This many lines in a row with no angle are more than a boot or a few commands would print.
OTHER_LINES = 20


class UbloxInput:
    """One input, whose lines are sorted among the anchors that share it by the anchor id in each.

    That id is free text, a MAC by default. So an anchor that has the input to itself also takes the lines of one id
    that the site does not know.
    """

    def __init__(self, lines: Lines, anchor_ids: list[str]) -> None:
        self._lines, self._site_ids = lines, anchor_ids
        self._waiting: dict[str, list[AngleLine]] = {}
        self._drops: dict[str, Drops] = {}
        self._alias: str | None = None
        self._other_lines: deque[str] = deque(maxlen=OTHER_LINES)

    def add(self, anchor_id: str, drops: Drops) -> None:
        """Keep an anchor's lines from now on."""
        self._waiting[anchor_id], self._drops[anchor_id] = [], drops
        self._site_ids = list(dict.fromkeys([*self._site_ids, anchor_id]))

    def remove(self, anchor_id: str) -> None:
        """Stop keeping an anchor's lines. The last anchor to leave releases the input."""
        del self._waiting[anchor_id], self._drops[anchor_id]
        if not self._waiting:
            self._lines.close()

    def take(self, anchor_id: str, now_s: float) -> tuple[list[AngleLine], list[RawAdvert]]:
        """Return an anchor's new lines, and any payloads, which name no anchor.

        What is wrong with the input as a whole is counted by the first anchor.
        """
        drops = next(iter(self._drops.values()))
        try:
            lines = self._lines.read(now_s)
        except NoInputError as error:
            lines = []
            drops.count("no_input", reason=str(error))
        self._watch(lines, drops)
        for _, event in parse_lines(lines, drops):
            if (owner := self._owner(event.anchor_id)) in self._waiting:
                self._waiting[owner].append(event)
            else:
                reason = f"the input has lines of the anchor {event.anchor_id!r}; use the lines' ids in the site file"
                drops.count("other_anchor", reason=f"{reason}, and give --id for each")
        events, self._waiting[anchor_id] = self._waiting[anchor_id], []
        return events, parse_payloads(lines, drops)

    def _owner(self, name: str) -> str:
        """Return the site's id for the id in a line, or "" if it has none."""
        if (index := find_id(name, self._site_ids)) is not None:
            if self._site_ids[index] in self._waiting:
                self._alias = name
            return self._site_ids[index]
        if len(self._waiting) == 1 and self._alias in (None, name):
            self._alias = name
            return next(iter(self._waiting))
        return ""

    def _watch(self, lines: list[str], drops: Drops) -> None:
        """Notice a reboot, and an anchor that prints something other than angle lines."""
        if any("+STARTUP" in line for line in lines):
            log.info("a u-blox anchor has rebooted")
        if any(MARK in line for line in lines):
            self._other_lines.clear()
        else:
            self._other_lines += lines
        if len(self._other_lines) == OTHER_LINES:
            drops.count("other_format", OTHER_LINES, other_output(self._other_lines))
            self._other_lines.clear()


class Ublox(Source):
    """One anchor's share of an input."""

    name = "ublox"

    def __init__(self, site: Site, anchor: int, drops: Drops, shared_input: UbloxInput) -> None:
        self._site, self._anchor, self._input = site, anchor, shared_input
        self._anchor_id = site.anchor_ids[anchor]
        self._sieve, self._backlog = BurstSieve(drops), BacklogFilter(drops)
        self._relay = PayloadRelay(site.name, self._anchor_id)
        shared_input.add(self._anchor_id, drops)

    def read(self, messages: list[Message], now_s: float) -> list[Reports]:
        """Take new lines, and return the reports that have proved fresh."""
        events, payloads = self._input.take(self._anchor_id, now_s)
        self._relay.add(payloads, now_s)
        if events:
            clock_s = np.array([event.clock_s for event in events])
            live = self._backlog.live(clock_s, now_s)
            self._sieve.add(reports_from_events(self._site, self._anchor, events, now_s)[live], clock_s[live])
        return self._sieve.pop(now_s)

    def take_messages(self) -> list[Message]:
        """See `Source`."""
        return self._relay.take_messages()

    def due_s(self, now_s: float) -> float:
        """The input has to be polled."""
        return now_s + POLL_S

    def depends_on(self, site: Site, anchor: int) -> str | None:
        """Angles need nothing from the site."""
        return None

    def close(self) -> None:
        """Leave the input."""
        self._input.remove(self._anchor_id)
