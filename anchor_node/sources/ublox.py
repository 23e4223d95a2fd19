"""A u-blox anchor, on a serial port or behind a UDP relay."""

import logging
import socket
from abc import abstractmethod
from collections import OrderedDict
from contextlib import suppress
from urllib.parse import urlsplit

import numpy as np
import serial

from crossfix.anchor_node.bursts import BurstSieve
from crossfix.anchor_node.sources.base import Source
from crossfix.anchor_node.sources.silabs import POLL_S
from crossfix.anchor_node.vendors.ublox import MARK, LineSplitter, OwnLines, parse_lines, reports_from_events
from crossfix.shared.errors import InputError
from crossfix.shared.reports import Reports
from crossfix.shared.site import Site
from crossfix.shared.transport.broker import Message
from crossfix.shared.transport.drops import Drops

log = logging.getLogger(__name__)

REOPEN_S = 0.5
#: One step reads at most this much, so that a flood cannot hold up the anchor's other work.
MAX_READ_BYTES = 1 << 16
MAX_DATAGRAMS = 1000
MAX_SENDERS = 256


class _Ublox(Source):
    name = "ublox"

    def __init__(self, site: Site, anchor: int, drops: Drops) -> None:
        self._site, self._anchor, self._drops = site, anchor, drops
        self._own = OwnLines(site, anchor, drops)
        self._sieve = BurstSieve(drops)

    @abstractmethod
    def _lines(self, now_s: float) -> list[str]:
        """Return the lines that are new, without blocking."""

    def read(self, messages: list[Message], now_s: float) -> list[Reports]:
        """Take new lines, and return the reports that have proved fresh."""
        lines = self._lines(now_s)
        if any("+STARTUP" in line for line in lines):
            log.info("the u-blox anchor has rebooted")
        if events := [event for _, event in parse_lines(lines, self._drops) if self._own.keep(event)]:
            clock_s = np.array([event.clock_s for event in events])
            self._sieve.add(reports_from_events(self._site, self._anchor, events, now_s), clock_s)
        return self._sieve.pop(now_s)

    def due_s(self, now_s: float) -> float:
        """The input has to be polled."""
        return now_s + POLL_S


class UbloxSerial(_Ublox):
    """Waits for a device that is not there yet, and for one that was unplugged."""

    def __init__(self, site: Site, anchor: int, drops: Drops, device: str, baud: int) -> None:
        super().__init__(site, anchor, drops)
        self._port = serial.Serial(baudrate=baud, rtscts=True, timeout=0, exclusive=True)
        self._port.port = device
        self._splitter = LineSplitter()
        self._reopen_s = -np.inf

    def _lines(self, now_s: float) -> list[str]:
        if now_s < self._reopen_s:
            return []
        try:
            if not self._port.is_open:
                self._port.open()
                self._splitter = LineSplitter()
                log.info("reading %s", self._port.port)
            return self._splitter.feed(self._port.read(MAX_READ_BYTES))
        except (OSError, ValueError) as error:
            self._drops.count("no_input", reason=f"cannot read {self._port.port}, and will try again: {error}")
            self._reopen_s = now_s + REOPEN_S
            self.close()
            return []

    def close(self) -> None:
        """Release the port."""
        with suppress(OSError):
            self._port.close()


class UbloxUdp(_Ublox):
    """Listens on an address. A line may be split over one sender's datagrams."""

    def __init__(self, site: Site, anchor: int, drops: Drops, url: str) -> None:
        super().__init__(site, anchor, drops)
        try:
            address = urlsplit(url)
            if not address.hostname or not address.port:
                raise ValueError("it must be udp://HOST:PORT, where HOST is 0.0.0.0 to listen on every interface")
            self._socket = socket.socket(
                socket.AF_INET6 if ":" in address.hostname else socket.AF_INET, socket.SOCK_DGRAM
            )
            self._socket.bind((address.hostname, address.port))
        except (OSError, ValueError) as error:
            raise InputError(f"cannot listen on {url}: {error}") from error
        self._socket.setblocking(False)
        self._splitters: OrderedDict[str, LineSplitter] = OrderedDict()

    def _lines(self, now_s: float) -> list[str]:
        lines = []
        with suppress(BlockingIOError):
            for _ in range(MAX_DATAGRAMS):
                data, (host, *_) = self._socket.recvfrom(MAX_READ_BYTES)
                data = b"\n" * data.startswith(MARK.encode()) + data  # Some relays strip the line ends.
                # By host alone: a relay may open a new socket for each datagram.
                lines += self._splitters.setdefault(host, LineSplitter()).feed(data)
                self._splitters.move_to_end(host)
                if len(self._splitters) > MAX_SENDERS:
                    self._splitters.popitem(last=False)
        return lines

    def close(self) -> None:
        """Release the address."""
        self._socket.close()
