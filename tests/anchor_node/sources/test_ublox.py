import json
import os
import socket
import time

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from crossfix.anchor_node.bursts import stale_rows
from crossfix.anchor_node.sources.hardware import Hardware
from crossfix.anchor_node.vendors.ublox import (
    MAX_LINE_BYTES,
    AngleLine,
    LineSplitter,
    parse_line,
    parse_lines,
    reports_from_events,
)
from crossfix.locating.engines import open_engine
from crossfix.shared.errors import InputError
from crossfix.shared.reports import Reports, join
from crossfix.shared.transport.broker import Message
from crossfix.shared.transport.drops import BadMessageError, Drops
from crossfix.shared.transport.status import Status
from crossfix.shared.transport.topics import Topics
from tests.helpers import damaged
from tests.live import free_port
from tests.vendors import uudf

LINE = '+UUDF:00aa11BB22CC,-57,24,-11,0,19,"0A1B2C3D4E5F","",120450,4711'
HERE, THERE = (2, 4, 1.2), (6, 1, 1.2)


def source_for(site, input_name, name="ublox"):
    drops = Drops()
    return Hardware(name, broker=None, input_name=input_name, baud=115_200, speed=1).open(site, 0, drops), drops


def taken(source, now_s):
    """What a source makes of all that was just sent to it."""
    time.sleep(0.05)
    batches = source.read([], now_s) + source.read([], now_s + 0.05)
    return [sequence for reports in batches for sequence in reports.sequence.tolist()]


def test_literal_lines():
    assert parse_line(LINE) == AngleLine("00AA11BB22CC", -57, -24, -11, 19, "0A1B2C3D4E5F", 120.45, 4711)
    old = parse_line('+UUDF:00AA11BB22CC,-57,-3,8,-60,37,"door, left","a,b",99')
    assert (old.azimuth_deg, old.anchor_id, old.sequence) == (3, "door, left", -1)
    assert parse_line("+UUDFP:00AA11BB22CC,05FF01020304") is parse_line("+STARTUP") is None
    assert parse_line(LINE + ",25,-9.5") == parse_line(LINE)
    assert parse_line("+UUDF:00AA1" + LINE) == parse_line(LINE)


@pytest.mark.parametrize("line", [LINE[:40], LINE + "x", LINE.replace("24", "91"), LINE.replace("19", "40")])
def test_bad_lines(line):
    with pytest.raises(BadMessageError):
        parse_line(line)


def test_udp_survives_split_lines_reboots_and_other_anchors(room):
    port = free_port()
    source, drops = source_for(room, f"udp://127.0.0.1:{port}")
    text = uudf(room, 0, HERE, 9000, 1) + "OK\r\n+STARTUP\r\n" + uudf(room, 1, HERE, 5, 7) + uudf(room, 0, HERE, 20, 2)
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as relay:
        for start in range(0, len(text), 11):
            relay.sendto(text[start : start + 11].encode(), ("127.0.0.1", port))
    assert (taken(source, 0), drops.counts) == ([1, 2], {"other_anchor": 1})
    with pytest.raises(InputError, match="cannot listen"):
        source_for(room, f"udp://127.0.0.1:{port}")
    source.close()


def test_anchors_that_share_a_port_get_their_own_lines(room):
    port = free_port()
    hardware = Hardware("ublox", broker=None, input_name=f"udp://127.0.0.1:{port}", baud=115_200, speed=1)
    counted = Drops()
    first, second = hardware.open(room, 0, counted), hardware.open(room, 1, Drops())
    lines = [uudf(room, anchor, HERE, 100, 10 + anchor) for anchor in (1, 0, 2)] + [LINE + "\n"]
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as relay:
        relay.sendto("".join(lines).encode(), ("127.0.0.1", port))
        assert (taken(first, 0), taken(second, 0), counted.counts) == ([10], [11], {"other_anchor": 2})
        first.close()
        relay.sendto(uudf(room, 1, HERE, 200, 20).encode(), ("127.0.0.1", port))
        assert taken(second, 1) == [20]
    second.close()


@pytest.mark.parametrize(
    ("line", "words"),
    [(b'{"id":"00AA","iq_b64":"AAAA"}', "raw IQ debug"), (b"\xfe\x01\x90\x00", "binary"), (b"$7,24,-11", "CoreHW")],
)
def test_other_output_modes_are_named(room, tmp_path, line, words):
    port = free_port()
    source, drops = source_for(room, f"udp://127.0.0.1:{port}")
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as relay:
        relay.sendto((line + b"\r\n") * 30, ("127.0.0.1", port))
    assert taken(source, 0) == [] and words in drops.reasons["other_format"]
    source.close()
    (tmp_path / "a1.log").write_bytes((line + b"\r\n") * 3)
    with pytest.raises(InputError, match=words):
        source_for(room, str(tmp_path / "a1.log"))


def test_serial_port_is_awaited_and_survives_unplugging(room, tmp_path):
    device = tmp_path / "ttyUSB0"
    source, drops = source_for(room, str(device))
    assert taken(source, 0) == [] and "ttyUSB0" in drops.reasons["no_input"]
    for plug in (1, 2):
        anchor_end, host_end = os.openpty()
        device.symlink_to(os.ttyname(host_end))
        assert taken(source, 10 * plug) == []
        os.write(anchor_end, (uudf(room, 0, HERE, 500, plug) + "+UUDF:00AA").encode())
        assert taken(source, 10 * plug + 1) == [plug]
        for end in (anchor_end, host_end):
            os.close(end)
        device.unlink()
        assert taken(source, 10 * plug + 2) == []
    assert set(drops.counts) == {"no_input"}


def test_the_anchors_clock_gives_away_even_a_short_burst(room):
    port = free_port()
    source, drops = source_for(room, f"udp://127.0.0.1:{port}")
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as relay:
        relay.sendto((uudf(room, 0, THERE, 1000, 1) + uudf(room, 0, THERE, 2000, 2)).encode(), ("127.0.0.1", port))
        assert taken(source, 0) == []
        relay.sendto(uudf(room, 0, HERE, 60_000, 60).encode(), ("127.0.0.1", port))
    assert (taken(source, 1), drops.counts) == ([60], {"stale_burst": 2})
    source.close()


def test_log_file_plays_at_its_own_pace_without_its_backlog(room, tmp_path):
    clocks_ms = [100, 200, *range(50_000, 50_500, 100), 100]
    lines = [uudf(room, anchor, HERE, clock_ms, n) for n, clock_ms in enumerate(clocks_ms) for anchor in (0, 1)]
    (tmp_path / "all.log").write_text("".join(lines))
    source, drops = source_for(room, str(tmp_path / "all.log"))
    up = [Status(online=True).message(Topics("room"), node) for node in [*room.anchor_ids, "server"]]
    played = [Reports.concat(source.read(up, now_s)).sequence.tolist() for now_s in (0, 0.25, 0.55)]
    assert (played, drops.counts) == ([[2], [3, 4], [5, 6, 7]], {"stale_burst": 2})


def test_report_topic_drops_an_opening_burst_and_keeps_repeated_angles(room):
    source, drops = source_for(room, None, "report")

    def send(now_s, azimuth_deg, count=1):
        message = Message("crossfix/room/report/a1", json.dumps([{"tag": "t", "azimuth_deg": azimuth_deg}]).encode())
        return [angle for reports in source.read([message] * count, now_s) for angle in reports.azimuth_deg.tolist()]

    passed = [angle for step in range(30) for angle in send(step * 0.005, 50)]
    passed += [angle for step in range(10) for angle in send(0.25 + step * 0.1, 7)] + send(1.3, 0, count=0)
    assert (passed, drops.counts) == ([7] * 10, {"stale_burst": 30})


@pytest.mark.parametrize(("interval_s", "channels"), [(0.02, 1), (0.1, 3), (5.0, 3)])
def test_steady_streams_are_not_bursts(room, interval_s, channels):
    time_s = np.repeat(np.arange(50) * interval_s, channels)
    assert not stale_rows(Reports.build(room, len(time_s), tag="t", time_s=time_s)).any()


def test_a_log_shows_up_a_slow_burst(room):
    time_s = np.concatenate([np.arange(10) * 0.03, 1 + np.arange(30) * 0.5])
    assert stale_rows(Reports.build(room, 40, tag="t", time_s=time_s)).tolist() == [True] * 10 + [False] * 30


def test_a_repeated_angle_adds_no_confidence(room):
    def located(repeats):
        events = [parse_line(uudf(room, anchor, HERE, 0, 1)) for anchor in range(4) for _ in range(repeats)]
        events = [event._replace(channel=row % repeats) for row, event in enumerate(events)]
        reports = reports_from_events(room, np.repeat(range(4), repeats), events, 0.0)
        return open_engine(room).locate(join(reports))

    assert located(1).position_m[0] == pytest.approx(HERE, abs=0.2)
    assert located(10).radius95_m == pytest.approx(located(1).radius95_m, rel=0.01)


def test_an_endless_line_takes_bounded_memory():
    splitter = LineSplitter()
    assert not any(splitter.feed(b"x" * 100_000) for _ in range(20))
    (line,) = splitter.feed(LINE.encode() + b"\n")
    assert len(line) == MAX_LINE_BYTES and parse_line(line) == parse_line(LINE)


@given(damaged(f"\r\n{LINE}\r\n".encode() * 2) | st.binary(max_size=200), st.integers(1, 80))
def test_fuzz_uudf_stream(room, data, piece):
    data += f"\n{LINE}\n".encode()
    splitter = LineSplitter()
    lines = [line for start in range(0, len(data), piece) for line in splitter.feed(data[start : start + piece])]
    assert lines == LineSplitter().feed(data)
    events = [event for _, event in parse_lines(lines, Drops())]
    reports = reports_from_events(room, 0, events, 0.0)
    assert events[-1] == parse_line(LINE) and len(reports) <= 3
    assert np.isfinite(reports.rssi_dbm).all() and (np.abs(reports.azimuth_deg) < 91).all()
    assert not (np.abs(reports.elevation_deg) > 90).any() and 0 <= reports.channel.min() <= reports.channel.max() <= 39
