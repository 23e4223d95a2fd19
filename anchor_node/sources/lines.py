"""Lines of text from a serial port or a UDP address, read without blocking."""

import logging
import math
import socket
from collections import OrderedDict
from contextlib import suppress
from typing import Protocol
from urllib.parse import urlsplit

import serial

from crossfix.anchor_node.vendors.ublox import MARK, PAYLOAD_MARK, LineSplitter
from crossfix.shared.errors import InputError

log = logging.getLogger(__name__)

REOPEN_S = 0.5
#: One step reads about this much at most, so that a flood cannot hold up the anchor's other work.
MAX_READ_BYTES = 1 << 16
MAX_DATAGRAMS = 1000
MAX_SENDERS = 1024
_MARKS = (MARK.encode(), PAYLOAD_MARK.encode())


class NoInputError(Exception):
    """The input cannot be read just now. It will be tried again."""


class Lines(Protocol):
    """An input of lines."""

    def read(self, now_s: float) -> list[str]:
        """Return the lines that are new."""

    def close(self) -> None:
        """Release the input."""


class SerialLines:
    """Waits for a device that is not there yet, and for one that was unplugged."""

    def __init__(self, device: str, baud: int) -> None:
        self._port = serial.Serial(baudrate=baud, rtscts=True, timeout=0, exclusive=True)
        self._port.port = device
        self._splitter = LineSplitter()
        self._reopen_s = -math.inf

    def read(self, now_s: float) -> list[str]:
        """Return the lines that are new."""
        if now_s < self._reopen_s:
            return []
        try:
            if not self._port.is_open:
                self._port.open()
                self._splitter = LineSplitter()
                log.info("reading %s", self._port.port)
            return self._splitter.feed(self._port.read(MAX_READ_BYTES))
        except (OSError, ValueError) as error:
            self._reopen_s = now_s + REOPEN_S
            self.close()
            raise NoInputError(f"cannot read {self._port.port}, and will try again: {error}") from error

    def close(self) -> None:
        """Release the port."""
        with suppress(OSError):
            self._port.close()


class UdpLines:
    """Listens on an address. A line may be split over one sender's datagrams."""

    def __init__(self, url: str) -> None:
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

    def read(self, now_s: float) -> list[str]:
        """Return the lines that are new."""
        lines: list[str] = []
        read_bytes = 0
        with suppress(BlockingIOError):
            for _ in range(MAX_DATAGRAMS):
                data, (host, *_) = self._socket.recvfrom(MAX_READ_BYTES)
                data = b"\n" * data.startswith(_MARKS) + data  # Some relays strip the line ends.
                # By host alone: a relay may open a new socket for each datagram.
                lines += self._splitters.setdefault(host, LineSplitter()).feed(data)
                self._splitters.move_to_end(host)
                if len(self._splitters) > MAX_SENDERS:
                    self._splitters.popitem(last=False)
                if (read_bytes := read_bytes + len(data)) >= MAX_READ_BYTES:
                    break
        return lines

    def close(self) -> None:
        """Release the address."""
        self._socket.close()
