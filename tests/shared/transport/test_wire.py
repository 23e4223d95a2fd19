from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from crossfix.shared.reports import Reports, join
from crossfix.shared.transport.drops import BadMessageError
from crossfix.shared.transport.status import Status
from crossfix.shared.transport.topics import Topics, login_name, partition_of
from crossfix.shared.transport.wire import (
    Vectors,
    decode_measurements,
    decode_vectors,
    encode_measurements,
    encode_vectors,
)
from tests.helpers import damaged, plane_waves
from tests.vendors import with_array

BUNDLE = "0011223344556677"
#: Tuple 3, two rows of two features: ("t1", 65535, heard by both) and ("ü", 2, heard by the second, held 1/8 s).
LATENTS = (
    bytes.fromhex("4346 03 01 0011223344556677 0300 02000000 2c00")
    + b"sequence:u2,heard:u1,waited_s:f2,values:f4*2"
    + bytes.fromhex("ffff 03 0000 0000803f 000000c0  0200 02 0030 0000003f 00000000  74310ac3bc")
)


def batch(columns, row_hex, kind=1, sender=BUNDLE, rows=1):
    """A batch of part 3 with one row, of the tag t."""
    head = f"4346 03 {kind:02x} {sender} 0300 {rows.to_bytes(4, 'little').hex()} {len(columns):02x}00"
    return bytes.fromhex(head) + columns + bytes.fromhex(row_hex) + b"t"


def measurements(room):
    reports = plane_waves(room, [[2, 2, 1.2], [5, 3, 1.2]])
    return join(reports[reports.anchor == 1])


def test_literal_latents():
    part, vectors = decode_vectors(LATENTS, BUNDLE, {3: 2}, 2)
    assert (part, vectors.tag.tolist(), vectors.sequence.tolist()) == (3, ["t1", "ü"], [65535, 2])
    assert (vectors.heard.tolist(), vectors.values.tolist()) == ([3, 2], [[1, -2], [0.5, 0]])
    assert vectors.waited_s.tolist() == [0, 0.125]
    assert list(encode_vectors(BUNDLE, 3, vectors, 2)) == [LATENTS]


def test_latents_of_another_release_may_add_reorder_and_leave_out_columns():
    payload = batch(b"values:f4*2,battery:z3*2,heard:u1,sequence:u2", "0000803f 000000c0 0a0a0a0a0a0a 01 0900")
    _, vectors = decode_vectors(payload, BUNDLE, {3: 2}, 2)
    assert [column.tolist() for column in vars(vectors).values()] == [["t"], [9], [1], [[1, -2]], [0]]


def test_measurements_of_another_release_may_add_and_leave_out_columns(room):
    payload = batch(b"gain_db:f8,range_m:f4", "0000000000001040 00002040", 2, room.array_ids[1].hex())
    expected = Reports.build(room, 1, tag="t", anchor=1, time_s=7, range_m=2.5)
    np.testing.assert_equal(vars(decode_measurements(payload, room, 1, 7)), vars(expected))


def test_literal_measurements(room):
    site = with_array(room, elements_m=[(0, 0), (0.05, 0)])
    values = {"sequence": 258, "channel": 37, "polarization": 2, "from_per_axis": True, "rssi_dbm": -64}
    values |= {"azimuth_deg": 1, "elevation_deg": -2, "range_m": 2.5, "iq": [1 + 0.5j, -2j + 1]}
    reports = Reports.build(site, 1, tag="t", **values)
    payload = (
        bytes.fromhex(f"4346 03 02 {site.array_ids[0].hex()} 0000 01000000 8300")
        + b"sequence:i4,channel:i1,polarization:u1,from_per_axis:u1,"
        + b"rssi_dbm:f4,mean_of_s:f4,azimuth_deg:f4,elevation_deg:f4,range_m:f4,iq:c8*2"
        + bytes.fromhex("02010000 25 02 01 000080c2 0000c07f 0000803f 000000c0 00002040")
        + bytes.fromhex("0000803f 0000003f 0000803f 000000c0 74")
    )
    assert list(encode_measurements(site, 0, join(reports))) == [payload]
    np.testing.assert_equal(vars(decode_measurements(payload, site, 0, 0)), vars(reports))


def test_a_latent_of_the_default_model_is_under_128_bytes():
    vectors = Vectors.fresh(np.full(50, "ble-pd-00AA11BB22CC", object), np.arange(50), np.ones((50, 24)))
    assert len(next(encode_vectors(BUNDLE, 0, vectors, 2))) / 50 < 128


@pytest.mark.parametrize(
    ("payload", "bundle", "cause", "reason"),
    [
        (LATENTS, "f" * 16, "other_bundle", f"bundle {BUNDLE}, and this process runs bundle f"),
        (b"CF\x02" + LATENTS[3:], BUNDLE, "other_version", "version 2"),
        (LATENTS.replace(b"heard:", b"hears:"), BUNDLE, "malformed", "no column heard"),
        (LATENTS.replace(b"f4*2", b"f2*4"), BUNDLE, "malformed", r"values is f2\*4, where f4\*2"),
        (batch(b"heard:u1,heard:u1", "01 01"), BUNDLE, "malformed", "damaged at 'heard:u1'"),
        (batch(b"x:u1*0", ""), BUNDLE, "malformed", "0 bytes"),
        (batch(b"x:u1", "00", rows=10**6), BUNDLE, "oversize", "at most"),
        (LATENTS[:-6], BUNDLE, "malformed", "length"),
        (LATENTS.replace(bytes.fromhex("0000803f"), bytes.fromhex("0000c07f")), BUNDLE, "malformed", "impossible"),
        (LATENTS.replace(b"\xff\xff\x03", b"\xff\xff\x04"), BUNDLE, "malformed", "impossible"),
        (LATENTS.replace(b"t1", b"t\x1b"), BUNDLE, "malformed", "printable"),
        (b"[]", BUNDLE, "malformed", "not a Crossfix batch"),
    ],
)
def test_refusals(payload, bundle, cause, reason):
    with pytest.raises(BadMessageError, match=reason) as caught:
        decode_vectors(payload, bundle, {3: 2}, 2)
    assert caught.value.cause == cause


def test_a_large_batch_goes_in_messages_under_128_kb_and_no_packet_is_split(room):
    tags = np.array([f"{n:04}" + "🏷" * 60 * (n % 2) for n in range(3000)], object)
    payloads = list(encode_vectors(BUNDLE, 0, Vectors.fresh(tags, np.arange(3000), np.ones((3000, 28))), 1))
    assert [tag for each in payloads for tag in decode_vectors(each, BUNDLE, {0: 1}, 28)[1].tag] == tags.tolist()
    reports = plane_waves(room, [[2, 2, 1.2]] * 2000)
    measured = list(encode_measurements(room, 1, join(reports[reports.anchor == 1])))
    counters = [decode_measurements(each, room, 1, 0).sequence.tolist() for each in measured]
    assert [n for each in counters for n in each] == np.repeat(range(2000), 3).tolist()
    assert {len(each) % 3 for each in counters} == {0}
    assert 100_000 < max(map(len, payloads + measured)) < 125_000


def test_measurements_come_back_without_truth(room):
    sent = measurements(room)
    (payload,) = encode_measurements(room, 1, sent)
    received = decode_measurements(payload, room, 1, 7.0)
    for name, column in vars(replace(sent.reports, time_s=np.full(6, 7.0), truth_m=np.full((6, 3), np.nan))).items():
        np.testing.assert_array_equal(getattr(received, name), column, err_msg=name)


def test_measurements_of_another_array_are_refused(room):
    other = room.changed(arrays={"ell": {"elements_m": room.elements_m[0][::-1].tolist()}})
    with pytest.raises(BadMessageError, match="another array"):
        decode_measurements(next(encode_measurements(room, 1, measurements(room))), other, 1, 0)


@given(damaged(LATENTS))
def test_fuzz_latents(payload):
    try:
        _, vectors = decode_vectors(payload, BUNDLE, {3: 2}, 2)
    except BadMessageError:
        return
    assert np.isfinite(vectors.values).all()
    assert len(vectors.tag) == len(vectors.values) <= len(payload)


@given(st.data())
def test_fuzz_measurements(room, data):
    payload = data.draw(damaged(next(encode_measurements(room, 1, measurements(room)))))
    try:
        reports = decode_measurements(payload, room, 1, 0)
    except BadMessageError:
        return
    assert np.isfinite(reports.iq).all()
    assert reports.row_kind.min() >= 0
    assert len(reports) <= len(payload)


@given(damaged(b'{"online":true,"bundle":"0011223344556677","reports":12,"silent_s":0.5,"drops":{"late":3}}'))
def test_fuzz_status(payload):
    try:
        status = Status.parse(payload)
    except BadMessageError:
        return
    assert Status.parse(status.message(Topics("s"), "a").payload) == status


def test_names_stay_one_level_of_a_topic():
    topics = Topics("hall/#1")
    assert topics.of("report", "a+b 50%") == "crossfix/hall%2F%231/report/a%2Bb 50%25"
    assert topics.parse(topics.of("latent", "a/b", 3)) == ("latent", "a/b")
    assert login_name("a1") == "anchor-a1"
    assert login_name("AA:BB") != login_name("AA/BB")


def test_partitions_are_crc32():
    assert partition_of(np.array(["123456789"], object), 1000).tolist() == [0xCBF43926 % 1000]
