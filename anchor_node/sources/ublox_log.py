"""Playing a saved log of `+UUDF` lines."""

from collections import deque
from pathlib import Path

import numpy as np

from crossfix.anchor_node.bursts import REASON
from crossfix.anchor_node.sources.payloads import PayloadRelay
from crossfix.anchor_node.sources.replay import MAX_LAG_S, Playback
from crossfix.anchor_node.vendors.ublox import AngleLine, reports_from_events
from crossfix.anchor_node.vendors.ublox_log import backlog_lines, read_log, read_payloads
from crossfix.shared.errors import InputError
from crossfix.shared.reports import Reports
from crossfix.shared.reports.ids import find_id
from crossfix.shared.site import Site
from crossfix.shared.transport.broker import Message
from crossfix.shared.transport.drops import Drops


class UbloxLog(Playback):
    """Plays the anchor's lines at the pace of its own clock. All anchors' logs are taken to begin together."""

    name = "ublox"

    def __init__(self, site: Site, anchor: int, drops: Drops, path: Path, speed: float) -> None:
        events = [event for _, event in read_log(path, drops)]
        owners = {name: find_id(name, site.anchor_ids) for name in {event.anchor_id for event in events}}
        if list(owners.values()) != [None]:  # A lone id that the site does not know is taken for the anchor's own.
            events = [event for event in events if owners[event.anchor_id] == anchor]
        if not events:
            raise InputError(
                f"{path}: its lines are from {', '.join(sorted(owners)[:8])}, not {site.anchor_ids[anchor]}"
            )
        clock_s = np.array([event.clock_s for event in events])
        drops.count("stale_burst", first := backlog_lines(clock_s), REASON)
        # A reboot turns the clock back, to the time that has passed since.
        step_s = np.diff(clock_s[first:], prepend=clock_s[first])
        time_s = np.where(step_s < -1, clock_s[first:], step_s).cumsum()
        super().__init__(site, reports_from_events(site, anchor, events[first:], time_s), 0, time_s.max(), speed)
        times_s = dict(zip(map(_line_key, events[first:]), time_s.tolist(), strict=True))
        timed = ((times_s.get(_line_key(event)), payload) for event, payload in read_payloads(path, drops))
        self._payloads = deque((at_s, payload) for at_s, payload in timed if at_s is not None)
        self._relay = PayloadRelay(site.name, site.anchor_ids[anchor])

    def read(self, messages: list[Message], now_s: float) -> list[Reports]:
        """Return the rows whose time has come, and pass on the payloads that came with them."""
        reports, position_s = super().read(messages, now_s), self.position_s(now_s)
        while self._payloads and position_s is not None and self._payloads[0][0] <= position_s:
            time_s, payload = self._payloads.popleft()
            self._relay.add([payload] if position_s - time_s <= MAX_LAG_S * self._speed else [], now_s)
        return reports

    def take_messages(self) -> list[Message]:
        """See `Source`."""
        return self._relay.take_messages()


def _line_key(event: AngleLine) -> tuple[str, str, float, int]:
    return event.anchor_id, event.tag, event.clock_s, event.sequence
