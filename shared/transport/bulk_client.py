"""paho's MQTT client, reading and writing many messages at a time.

paho takes four system calls for each message, which would be most of an anchor's work on hardware that sends one
message a packet. So the stream is read in blocks and cut into MQTT packets here, in a twentieth of the processor time.
A message at QoS 0 is only a topic and a payload (MQTT 3.1.1, section 3.3), and is taken directly. Every other packet is
handed on to paho. Likewise, a node's messages at QoS 0 are written as one block, which wakes the broker once.

That needs paho to read its socket only through the private `_sock_recv`, and to send what `_packet_queue` is given. So
pyproject.toml bounds its version: raise the bound once test_bulk_client.py passes with the next one.
"""

import io
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

import paho.mqtt.client as mqtt

BLOCK_BYTES = 1 << 18
#: A packet's first byte, if it is a message at QoS 0. Its lowest bit is the retain flag.
_PUBLISH = 0x30
_MAX_LENGTH_BYTES = 4
#: No kind of packet has this number, so paho does nothing about a block but send it.
_BLOCK = 0


class BulkClient(mqtt.Client):
    """Call `read` in place of `loop_read`, and `start_stream` for each new connection."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.start_stream()

    def start_stream(self) -> None:
        """Drop what is left of the last connection's bytes."""
        #: The blocks of a packet that has not all come, and how many bytes it still lacks.
        self._unread: list[bytes] = []
        self._lacking = 0
        self._for_paho = io.BytesIO()

    def read(self) -> list[tuple[bytes, bytes, bool]]:
        """Read one block, without waiting. Return the topic, payload and retain flag of each message that is whole."""
        try:
            block = super()._sock_recv(BLOCK_BYTES)
        except BlockingIOError:
            return []
        except OSError:
            block = b""
        if not block:
            self._hand_on(b"")  # paho then sees that the connection has ended.
            return []
        self._unread.append(block)
        self._lacking -= len(block)
        if self._lacking > 0:
            return []
        stream, messages, start, end = b"".join(self._unread), [], 0, 0
        while start + 1 < len(stream):
            if stream[start + 1] >= 0x80 and start + 2 < len(stream) and stream[start + 2] < 0x80:  # The usual size.
                body = start + 3
                end = body + (stream[start + 1] & 0x7F | stream[start + 2] << 7)
            else:
                body, end = _body_of(stream, start)
            if end > len(stream):
                break
            if stream[start] & ~1 == _PUBLISH and end - body >= 2:
                payload = body + 2 + (stream[body] << 8 | stream[body + 1])
                messages.append((stream[body + 2 : payload], stream[payload:end], stream[start] > _PUBLISH))
            else:
                self._hand_on(stream[start:end])
                if self.socket() is None:
                    return messages
            start = end
        self._unread, self._lacking = [stream[start:]], end - len(stream)
        return messages

    def write(self, messages: Iterable[tuple[str, bytes, bool, int]]) -> None:
        """Send messages at QoS 0 as one block, given the topic, payload and retain flag of each."""
        pieces: list[bytes] = []
        for topic, payload, retain, _ in messages:
            name = topic.encode()
            pieces += _head(len(name), len(payload), retain), name, payload
        self._packet_queue(_BLOCK, b"".join(pieces), 0, 0)

    def _hand_on(self, packet: bytes) -> None:
        self._for_paho = io.BytesIO(packet)
        self.loop_read()

    def _sock_recv(self, bufsize: int) -> bytes:
        """Give paho the packet that was handed on. It takes no bytes for the end of the connection."""
        if (data := self._for_paho.read(bufsize)) or not self._for_paho.tell():
            return data
        raise BlockingIOError


@lru_cache(maxsize=1024)
def _head(topic_bytes: int, payload_bytes: int, retain: bool) -> bytes:
    """Return what comes before a message's topic. See `_body_of`."""
    head, length = [_PUBLISH | retain], 2 + topic_bytes + payload_bytes
    while length >= 0x80:
        head.append(length & 0x7F | 0x80)
        length >>= 7
    return bytes([*head, length]) + topic_bytes.to_bytes(2)


def _body_of(stream: bytes, start: int) -> tuple[int, int]:
    """Return where a packet's body starts and ends. The end is past the stream's if the packet has not all come.

    Its length follows its first byte, seven bits to a byte with the lowest first. A set top bit means that more follow.
    """
    length = 0
    for number, byte in enumerate(stream[start + 1 : start + 1 + _MAX_LENGTH_BYTES]):
        length |= (byte & 0x7F) << 7 * number
        if byte < 0x80 or number == _MAX_LENGTH_BYTES - 1:
            return start + 2 + number, start + 2 + number + length
    return len(stream) + 1, len(stream) + 1
