"""Playing a saved log of `+UUDF` lines."""

from pathlib import Path

import numpy as np

from crossfix.anchor_node.bursts import REASON
from crossfix.anchor_node.sources.replay import Playback
from crossfix.anchor_node.vendors.ublox import reports_from_events
from crossfix.anchor_node.vendors.ublox_log import backlog_lines, read_log
from crossfix.shared.errors import InputError
from crossfix.shared.reports.ids import find_id
from crossfix.shared.site import Site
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
