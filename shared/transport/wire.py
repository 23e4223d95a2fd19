"""The binary batches that nodes send each other. docs/reference/mqtt.md gives the layout.

A batch names its columns, so a new column needs no new `VERSION`: it is enough that readers have a default for it.
"""

import re
import struct
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, lru_cache

import numpy as np

from crossfix.shared.columns import Columns, run_starts
from crossfix.shared.reports import NO_CHANNEL, NO_SEQUENCE, POLARIZATIONS, Joined, Reports
from crossfix.shared.reports.rows import MAX_TAG_LENGTH, SCALAR_COLUMNS
from crossfix.shared.site import Site
from crossfix.shared.transport.drops import BadMessageError

VERSION = 3
SEQUENCE_MASK = 0xFFFF
#: Some brokers take no packet of over 128 kB, so a larger batch goes out as several messages.
MAX_PAYLOAD_BYTES = 120_000
#: This many positions, events or alerts fit that size as JSON, at up to 900 bytes each.
FIXES_PER_MESSAGE = 128
#: Several times the rows that a payload of that size can hold.
MAX_ROWS = 50_000
#: No measurement or feature is this large, and squares of smaller ones stay finite in float32.
MAX_MAGNITUDE = 1e10

_PLAIN_FIELDS = ("sequence", "channel", "polarization", "from_per_axis", *SCALAR_COLUMNS)
#: A column's name, its kind of number, the bytes of one, and how many a row has if they form a list.
_COLUMN = re.compile(r"([a-z][a-z0-9_]*):([a-z]([1-9]\d?)(?:\*(\d{1,5}))?)", re.ASCII)
_NO_BUNDLE = "0" * 16
_MAGIC = b"CF"
_VECTORS, _MEASUREMENTS = 1, 2
_HEADER = struct.Struct("<2sBB8sHIH")  # magic, version, kind, id, part, rows, bytes of the list of columns

#: Takes the tags of a batch as its sender spelt them, and returns their ids.
Respell = Callable[[list[str]], list[str]]


@dataclass(frozen=True)
class Vectors(Columns):
    """Embeddings or latents, one to a row."""

    tag: np.ndarray  # str objects (row,)
    sequence: np.ndarray  # (row,), the 16-bit counter as heard
    heard: np.ndarray  # uint64 (row,): bit k is set if the tuple's k-th member heard the packet
    values: np.ndarray  # float32 (row, feature)
    waited_s: np.ndarray  # float16 (row,): how long its sender held it, waiting for other members

    @staticmethod
    def fresh(tag: np.ndarray, sequence: np.ndarray, values: np.ndarray) -> "Vectors":
        """Make the vectors of one anchor alone, which have waited for nobody."""
        return Vectors(tag, sequence, np.ones(len(tag), np.uint64), values, np.zeros(len(tag), np.float16))


def encode_vectors(bundle_id: str, part: int, vectors: Vectors, members: int) -> Iterator[bytes]:
    """Pack the output of one submodel. `part` is `NeuralEngine.part` of its tuple, or 0 for an embedding."""
    records = np.empty(len(vectors), _vector_record(members, vectors.values.shape[1]))
    records["sequence"], records["heard"], records["values"] = vectors.sequence, vectors.heard, vectors.values
    records["waited_s"] = vectors.waited_s
    return _pack(_VECTORS, bytes.fromhex(bundle_id), part, records, vectors.tag)


def decode_vectors(
    payload: bytes, bundle_id: str, members: dict[int, int], features: int, respell: Respell = list
) -> tuple[int, Vectors]:
    """Unpack a message and return its part. `members` gives the size of each part that the sender may send."""
    sender_id, part, rows = _header(payload, _VECTORS)
    if sender_id.hex() != bundle_id:
        reason = f"it was made with bundle {sender_id.hex()}, and this process runs bundle {bundle_id}"
        raise BadMessageError(reason, "other_bundle")
    if part not in members:
        raise BadMessageError(
            f"its sender does not run submodel {part} in this process's site file; give both the same", "other_site"
        )
    columns, tags = _unpack(payload, _vector_record(members[part], features), rows, respell)
    if missing := {"sequence", "heard", "values"} - columns.keys():
        raise BadMessageError(f"it has no column {min(missing)}")
    values, heard = np.ascontiguousarray(columns["values"]), columns["heard"].astype(np.uint64)
    if not np.abs(values).max() <= MAX_MAGNITUDE or not 0 < heard.min() <= heard.max() < 1 << members[part]:
        raise BadMessageError("it holds impossible values")
    waited_s = columns["waited_s"] if "waited_s" in columns else np.zeros(rows, np.float16)
    return part, Vectors(tags, columns["sequence"].astype(np.int64), heard, values, waited_s)


def bundle_of(payload: bytes) -> str:
    """Return the id of the bundle that made a message of vectors."""
    return _header(payload, _VECTORS)[0].hex()


def encode_measurements(site: Site, anchor: int, packets: Joined) -> Iterator[bytes]:
    """Pack one anchor's uncalibrated reports, without their times and truth. No packet is split."""
    elements, reports = int(site.element_counts[anchor]), packets.reports
    records = np.empty(len(reports), _measurement_record(elements))
    for name in _PLAIN_FIELDS:
        records[name] = getattr(reports, name)
    records["iq"] = reports.iq[:, :elements]
    return _pack(_MEASUREMENTS, site.array_ids[anchor], 0, records, reports.tag, packets.fix)


def decode_measurements(payload: bytes, site: Site, anchor: int, time_s: float, respell: Respell = list) -> Reports:
    """Unpack one anchor's reports, and give them their time of arrival."""
    sender_id, _, rows = _header(payload, _MEASUREMENTS)
    if sender_id != site.array_ids[anchor]:
        raise BadMessageError("the anchor's site file gives it another array than this process's does", "other_site")
    elements = int(site.element_counts[anchor])
    columns, tags = _unpack(payload, _measurement_record(elements), rows, respell)
    iq = np.zeros((rows, site.element_counts.max()), np.complex64)
    iq[:, :elements] = columns.pop("iq", 0)
    reports = Reports.build(site, rows, tag=tags, time_s=time_s, anchor=anchor, iq=iq, **columns)
    sane = (
        (np.abs(iq.view(np.float32)) <= MAX_MAGNITUDE).all()
        and not any((np.abs(getattr(reports, name)) > MAX_MAGNITUDE).any() for name in SCALAR_COLUMNS)
        and NO_SEQUENCE <= reports.sequence.min() <= reports.sequence.max() <= SEQUENCE_MASK
        and NO_CHANNEL <= reports.channel.min() <= reports.channel.max() <= 39
        and 0 <= reports.polarization.min() <= reports.polarization.max() < len(POLARIZATIONS)
        and not iq[reports.channel == NO_CHANNEL].any()
    )
    if not sane:
        raise BadMessageError("it holds impossible values")
    return reports


def encode_truth(reports: Reports) -> Iterator[bytes]:
    """Pack the ground truth of each packet that has one, as vectors (x, y) of no bundle."""
    known = reports[run_starts(reports.sequence, reports.tag) & np.isfinite(reports.truth_m[:, :2]).all(axis=1)]
    truth = Vectors.fresh(known.tag, known.sequence, known.truth_m[:, :2])
    return encode_vectors(_NO_BUNDLE, 0, truth, 1)


def decode_truth(payload: bytes) -> Vectors:
    """Unpack ground truth."""
    return decode_vectors(payload, _NO_BUNDLE, {0: 1}, 2)[1]


@cache
def _vector_record(members: int, features: int) -> np.dtype:
    mask = np.min_scalar_type((1 << members) - 1).newbyteorder("<")
    return np.dtype([("sequence", "<u2"), ("heard", mask), ("waited_s", "<f2"), ("values", "<f4", (features,))])


@cache
def _measurement_record(elements: int) -> np.dtype:
    scalars = [(name, "<f4") for name in SCALAR_COLUMNS]
    head = [("sequence", "<i4"), ("channel", "i1"), ("polarization", "u1"), ("from_per_axis", "u1")]
    return np.dtype([*head, *scalars, ("iq", "<c8", (elements,))])


@cache
def _column_list(record: np.dtype) -> bytes:
    """Name a row's columns, as in `sequence:u2,values:f4*24`."""
    return ",".join(f"{name}:{_type_name(record[name])}" for name in record.names or ()).encode()


def _type_name(column: np.dtype) -> str:
    return f"{column.base.kind}{column.base.itemsize}" + "".join(f"*{count}" for count in column.shape)


@lru_cache(maxsize=256)
def _sent_record(column_list: bytes, known: np.dtype) -> np.dtype:
    """Return the layout of a sender's rows, with only the columns that are `known`. The others are stepped over."""
    offsets, size = {}, 0
    for entry in column_list.decode("latin-1").split(","):
        if not (match := _COLUMN.fullmatch(entry)) or match[1] in offsets:
            raise BadMessageError(f"its list of columns is damaged at {entry[:40]!r}")
        name, type_name, item_bytes, count = match.groups()
        if name in (known.names or ()):
            if type_name != _type_name(known[name]):
                raise BadMessageError(f"its column {name} is {type_name}, where {_type_name(known[name])} is expected")
            offsets[name] = size
        size += int(item_bytes) * int(count or 1)
    if not 0 < size <= MAX_PAYLOAD_BYTES:
        raise BadMessageError(f"its rows have {size} bytes")
    formats = [known[name] for name in offsets]
    return np.dtype({"names": list(offsets), "formats": formats, "offsets": list(offsets.values()), "itemsize": size})


def _pack(
    kind: int, sender_id: bytes, part: int, records: np.ndarray, tags: np.ndarray, fix: np.ndarray | None = None
) -> Iterator[bytes]:
    """Yield the rows in payloads of at most `MAX_PAYLOAD_BYTES`. Rows of one `fix` (row,), ascending, stay together."""
    start, column_list = 0, _column_list(records.dtype)
    while start < len(records):
        rows = min(len(records) - start, MAX_PAYLOAD_BYTES // records.itemsize + 1)
        while True:
            stop = start + rows
            if fix is not None and stop < len(records):
                stop = max(int(fix.searchsorted(fix[stop])), int(fix.searchsorted(fix[start], "right")))
            text = "\n".join(tags[start:stop].tolist()).encode()
            size = _HEADER.size + len(column_list) + (stop - start) * records.itemsize + len(text)
            if size <= MAX_PAYLOAD_BYTES or rows == 1:
                break
            rows = max(rows * MAX_PAYLOAD_BYTES // size, 1)
        header = _HEADER.pack(_MAGIC, VERSION, kind, sender_id, part, stop - start, len(column_list))
        yield b"".join([header, column_list, records[start:stop].tobytes(), text])
        start = stop


def _header(payload: bytes, kind: int) -> tuple[bytes, int, int]:
    if len(payload) < _HEADER.size or not payload.startswith(_MAGIC):
        raise BadMessageError("it is not a Crossfix batch")
    _, version, sent_kind, sender_id, part, rows, _ = _HEADER.unpack_from(payload)
    if version != VERSION:
        raise BadMessageError(f"its format is version {version}, and this release reads {VERSION}", "other_version")
    if sent_kind != kind:
        raise BadMessageError("it is the wrong kind of batch for its topic")
    if rows > MAX_ROWS:
        raise BadMessageError(f"a batch may have at most {MAX_ROWS} rows", "oversize")
    return sender_id, part, rows


def _unpack(payload: bytes, known: np.dtype, rows: int, respell: Respell) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """Return those of the `known` columns (row, ...) that a batch has, and its tags (row,)."""
    start = _HEADER.size + _HEADER.unpack_from(payload)[-1]
    record = _sent_record(payload[_HEADER.size : start], known)
    end = start + rows * record.itemsize
    if end >= len(payload) or payload.count(b"\n", end) != rows - 1:
        raise BadMessageError("its length does not match its header")
    try:
        text = payload[end:].decode()
    except UnicodeDecodeError as error:
        raise BadMessageError("its tags are not UTF-8") from error
    tags = text.split("\n")
    if not all(tags) or max(map(len, tags)) > MAX_TAG_LENGTH or not text.replace("\n", "").isprintable():
        raise BadMessageError(f"its tags must be 1 to {MAX_TAG_LENGTH} printable characters")
    records = np.frombuffer(payload, record, rows, start)
    return {name: records[name] for name in record.names or ()}, np.fromiter(respell(tags), object, rows)
