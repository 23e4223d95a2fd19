"""The messages that hardware would send, for `crossfix bench`. They are cut from templates, which costs little."""

from abc import ABC, abstractmethod

import numpy as np
import orjson

from crossfix.shared.reports import Reports
from crossfix.shared.reports.rows import TRUTH_COLUMNS, columns_from_reports
from crossfix.shared.site import Site
from crossfix.shared.transport.broker import Message
from crossfix.shared.transport.topics import Topics
from crossfix.shared.transport.wire import SEQUENCE_MASK
from crossfix.simulator.load import Load, TickPackets


class SimulatedRadios(ABC):
    """The radios of a site's anchors."""

    #: The `--source` that reads them.
    source: str
    #: The least time between two sendings. Waking for every packet would take a core from what is being measured.
    pause_s = 0.005

    @abstractmethod
    def messages(self, packets: TickPackets) -> list[list[Message]]:
        """Return what each anchor's radio sends of some packets."""


class JsonRadios(SimulatedRadios):
    """Rows on `report/<anchor>`. A message holds one packet, or with `message_s` the packets of that long."""

    source = "report"

    def __init__(self, site: Site, load: Load, message_s: float = 0.0) -> None:
        self._together, self.pause_s = message_s > 0, message_s or self.pause_s
        self._topics = [Topics(site.name).of("report", anchor_id) for anchor_id in site.anchor_ids]
        self._templates = [_templates(site, load.recorded(fix)) for fix in range(load.fixes)]

    def messages(self, packets: TickPackets) -> list[list[Message]]:
        """See `SimulatedRadios`."""
        heard: list[list[bytes]] = [[] for _ in self._topics]
        for number, counter, fix in np.column_stack([packets.number, packets.counter, packets.fix]).tolist():
            opening = b'{"tag":"load%d","sequence":%d,' % (number, counter & SEQUENCE_MASK)
            for anchor, pieces in self._templates[fix].items():
                heard[anchor].append(opening.join(pieces))
        if self._together:
            heard = [[b"[%s]" % b",".join([array[1:-1] for array in own])] if own else [] for own in heard]
        return [[Message(topic, array) for array in own] for topic, own in zip(self._topics, heard, strict=True)]


def _templates(site: Site, reports: Reports) -> dict[int, list[bytes]]:
    """Return, by anchor, its rows of one fix as a JSON array that is cut where each row opens."""
    cells = {
        name: _as_reported(column)
        for name, column in columns_from_reports(site, reports).items()
        if name not in ("tag", "anchor", "sequence", "time_s", *TRUTH_COLUMNS)
    }
    rows: dict[int, list[dict[str, object]]] = {}
    for anchor, row in zip(reports.anchor.tolist(), zip(*cells.values(), strict=True), strict=True):
        rows.setdefault(anchor, []).append({name: cell for name, cell in zip(cells, row, strict=True) if cell == cell})
    return {anchor: orjson.dumps(own).split(b"{") for anchor, own in rows.items()}


def _as_reported(column: np.ndarray) -> list[object]:
    """Give float32 the seven digits that it has. As a double it would be written with seventeen."""
    return (column.astype(str).astype(float) if column.dtype == np.float32 else column).tolist()
