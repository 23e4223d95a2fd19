"""Choosing the source for real hardware."""

from pathlib import Path

from crossfix.anchor_node.sources.base import Source
from crossfix.anchor_node.sources.lines import SerialLines, UdpLines
from crossfix.anchor_node.sources.report_topic import ReportTopic
from crossfix.anchor_node.sources.sieved import Sieved
from crossfix.anchor_node.sources.silabs import Silabs
from crossfix.anchor_node.sources.ublox import Ublox, UbloxInput
from crossfix.shared.errors import InputError
from crossfix.shared.site import Site
from crossfix.shared.transport.address import BrokerAddress
from crossfix.shared.transport.drops import Drops


class Hardware:
    """The source `report`, `silabs` or `ublox` with the options of `crossfix anchor`, for all anchors of a process."""

    def __init__(self, name: str, *, broker: str | None, input_name: str | None, baud: int, speed: float) -> None:
        if broker is not None and name != "silabs":
            raise InputError("--source-broker goes with --source silabs")
        if (input_name is None) == (name == "ublox"):
            raise InputError("--source ublox and --input (a serial device, udp://HOST:PORT or a log file) go together")
        self._name, self._input_name, self._baud, self._speed = name, input_name, baud, speed
        self._broker = None if broker is None else BrokerAddress.parse(broker)
        self._shared_input: UbloxInput | None = None

    def open(self, site: Site, anchor: int, drops: Drops) -> Source:
        """Open one anchor's source. u-blox anchors share the input."""
        if self._name == "silabs":
            return Silabs(site, anchor, drops, self._broker)
        if (where := self._input_name) is None:
            return Sieved(ReportTopic(site, anchor, drops), drops)
        path = Path(where)
        if path.is_file() or (path.suffix.lower() in (".log", ".txt") and not path.exists()):
            from crossfix.anchor_node.sources.ublox_log import UbloxLog

            return UbloxLog(site, anchor, drops, path, self._speed)
        if self._shared_input is None:
            lines = UdpLines(where) if where.startswith("udp://") else SerialLines(where, self._baud)
            self._shared_input = UbloxInput(lines, site.anchor_ids)
        return Ublox(site, anchor, drops, self._shared_input)
