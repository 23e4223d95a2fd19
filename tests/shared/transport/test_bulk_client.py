"""Cutting MQTT's byte stream into messages, on literal packets.

The CONNACK and the message at QoS 1 reach paho only through its private `_sock_recv`, so this fails if that changes.
"""

import select
import socket

import pytest

from crossfix.shared.transport.address import BrokerAddress
from crossfix.shared.transport.broker import BrokerConnection, Message
from crossfix.shared.transport.drops import Drops
from tests.live import wait_for

CONNACK, PINGRESP = b"\x20\x02\x00\x00", b"\xd0\x00"
STREAM = [
    CONNACK,
    b"\x30\x07\x00\x03a/bhi",
    PINGRESP,
    b"\x31\x03\x00\x01c",
    b"\x30\x04\x00\x01\xffx",
    b"\x32\x06\x00\x01e\x00\x07q",  # At QoS 1, with the id 7.
    b"\x30\xcb\x01\x00\x01d" + b"x" * 200,
]


@pytest.mark.parametrize("size", [1, 5, 1000])
def test_messages_come_whole_however_the_stream_is_cut_and_a_new_connection_starts_clean(size):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        drops = Drops(logged=False)
        connection = BrokerConnection(BrokerAddress(*listener.getsockname()), [], drops, logged=False)
        for _ in range(2):
            wait_for(lambda: connection.poll(0) or select.select([listener], [], [], 0)[0])
            stream, messages = b"".join(STREAM) + b"\x30\x20\x00\x01fcut off", []
            with listener.accept()[0] as broker:
                broker.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                for start in range(0, len(stream), size):
                    broker.sendall(stream[start : start + size])
                    messages += connection.poll(1)
                assert connection.ready
            wait_for(lambda: connection.poll(0) or not connection.ready)
            assert sorted(messages) == [
                Message("a/b", b"hi"),
                Message("c", b"", retain=True),
                Message("d", b"x" * 200),
                Message("e", b"q"),
            ]
        assert drops.counts == {"malformed": 2}


def test_messages_that_are_sent_together_keep_their_order_and_bytes():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        connection = BrokerConnection(BrokerAddress(*listener.getsockname()), [], Drops(), logged=False)
        connection.poll(0)
        with listener.accept()[0] as broker:
            broker.recv(1000)
            broker.sendall(CONNACK + b"\x30\x83\x80\x01\x00\x01d" + b"x" * 16384)
            assert wait_for(lambda: connection.poll(0.1)) == [Message("d", b"x" * 16384)]
            sent = [("a/b", b"hi"), ("c", b"", True), ("e", b"q", False, 1), ("d", b"x" * 200), ("d", b"x" * 16384)]
            connection.publish_all([Message(*fields) for fields in sent])
            at_qos_1, longest = b"\x32\x06\x00\x01e\x00\x01q", b"\x30\x83\x80\x01\x00\x01d" + b"x" * 16384
            expected = STREAM[1] + STREAM[3] + at_qos_1 + STREAM[6] + longest
            assert broker.recv(len(expected), socket.MSG_WAITALL) == expected
