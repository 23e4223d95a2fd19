"""Choosing the source for real hardware."""

from pathlib import Path

from crossfix.anchor_node.sources.base import Source
from crossfix.anchor_node.sources.report_topic import ReportTopic
from crossfix.anchor_node.sources.sieved import Sieved
from crossfix.anchor_node.sources.silabs import Silabs
from crossfix.anchor_node.sources.ublox import UbloxSerial, UbloxUdp
from crossfix.shared.errors import InputError
from crossfix.shared.site import Site
from crossfix.shared.transport.broker import BrokerAddress
from crossfix.shared.transport.drops import Drops


def open_hardware(
    name: str,
    site: Site,
    anchor: int,
    drops: Drops,
    *,
    broker: str | None,
    input_name: str | None,
    baud: int,
    speed: float,
) -> Source:
    """Open the source `report`, `silabs` or `ublox` with the options of `crossfix anchor`."""
    if broker is not None and name != "silabs":
        raise InputError("--source-broker goes with --source silabs")
    if (input_name is None) == (name == "ublox"):
        raise InputError("--source ublox and --input (a serial device, udp://HOST:PORT or a log file) go together")
    if name == "silabs":
        return Silabs(site, anchor, drops, None if broker is None else BrokerAddress.parse(broker))
    if input_name is None:
        return Sieved(ReportTopic(site, anchor, drops), drops)
    if input_name.startswith("udp://"):
        return UbloxUdp(site, anchor, drops, input_name)
    path = Path(input_name)
    if path.is_file() or (path.suffix.lower() in (".log", ".txt") and not path.exists()):
        from crossfix.anchor_node.sources.ublox_log import UbloxLog

        return UbloxLog(site, anchor, drops, path, speed)
    return UbloxSerial(site, anchor, drops, input_name, baud)
