"""paho's MQTT client, reading many messages at a time.

paho takes four system calls for each message, which would be most of an anchor's work on hardware that sends one
message a packet. So the stream is read in blocks and cut into MQTT packets here, in a twelfth of the processor time. A
message at QoS 0 is only a topic and a payload (MQTT 3.1.1, section 3.3), and is taken directly. Every other packet is
handed on to paho.

That needs paho to read its socket only through the private `_sock_recv`. So pyproject.toml bounds its version: raise
the bound once test_bulk_client.py passes with the next one.
"""

import io
from typing import Any

import paho.mqtt.client as mqtt

BLOCK_BYTES = 1 << 18
#: A packet's first byte, if it is a message at QoS 0. Its lowest bit is the retain flag.
_PUBLISH = 0x30
_MAX_LENGTH_BYTES = 4


class BulkClient(mqtt.Client):
    """Call `read` in place of `loop_read`, and `start_stream` for each new connection."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.start_stream()

    def start_stream(self) -> None:
        """Drop what is left of the last connection's bytes."""
        self._unread = bytearray()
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
        stream, messages, start = self._unread, [], 0
        stream += block
        with memoryview(stream) as view:
            while (bounds := _packet_at(stream, start)) and self.socket():
                body, end = bounds
                if stream[start] & ~1 == _PUBLISH and end - body >= 2:
                    payload = body + 2 + (stream[body] << 8 | stream[body + 1])
                    messages.append((bytes(view[body + 2 : payload]), bytes(view[payload:end]), stream[start] & 1 > 0))
                else:
                    self._hand_on(bytes(view[start:end]))
                start = end
        del stream[:start]
        return messages

    def _hand_on(self, packet: bytes) -> None:
        self._for_paho = io.BytesIO(packet)
        self.loop_read()

    def _sock_recv(self, bufsize: int) -> bytes:
        """Give paho the packet that was handed on. It takes no bytes for the end of the connection."""
        if (data := self._for_paho.read(bufsize)) or not self._for_paho.tell():
            return data
        raise BlockingIOError


def _packet_at(stream: bytearray, start: int) -> tuple[int, int] | None:
    """Return where a packet's body starts and ends, or None if it has not all come.

    Its length follows its first byte, seven bits to a byte with the lowest first. A set top bit means that more follow.
    """
    length = 0
    for number, byte in enumerate(stream[start + 1 : start + 1 + _MAX_LENGTH_BYTES]):
        length |= (byte & 0x7F) << 7 * number
        if byte < 0x80 or number == _MAX_LENGTH_BYTES - 1:
            body = start + 2 + number
            return (body, body + length) if body + length <= len(stream) else None
    return None
