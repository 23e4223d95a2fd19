"""Reports from any radio's raw CTE samples."""

import struct
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from crossfix.anchor_node.vendors.cte import (
    MAX_SAMPLES,
    MIN_SAMPLES,
    complex_samples,
    element_phasors,
    length_problem,
    period_of,
    turned_forwards,
)
from crossfix.shared.reports import NO_CHANNEL, Reports
from crossfix.shared.reports.bad_rows import Reject
from crossfix.shared.site import Site
from crossfix.shared.transport.drops import Drops

ONE_SAMPLE_A_SLOT = (
    "only one sample to a slot is read: with TI's kit, record with aoa_sample_rate 1, and with the default filtering "
    "(bit 0 of aoa_sampling_control clear)"
)
_MAX_16_BIT = 1 << 15
_NO_ARRAY = (
    'the anchor has no array. For a Silicon Labs board, add array = "BRD4191A" or the like. For another, name a table '
    "[arrays.NAME] that has elements_m, the switching pattern and slot_us"
)


def sample_column(cells: Sequence[Any], channel: np.ndarray, reject: Reject) -> np.ndarray:
    """Check each row's samples: a list I0, Q0, I1, Q1, ..., or of pairs. Return (row,) arrays (sample, iq) or None."""
    samples = np.fromiter(map(_pairs, cells), object, len(cells))
    given, read = (np.array([cell is not None for cell in column], bool) for column in (cells, samples))
    reject(given & ~read, lambda row: _fault_of(cells[row]))
    reject(given & (channel == NO_CHANNEL), lambda _: "channel is empty; a row with samples needs one")
    return samples


def with_phasors(site: Site, reports: Reports, samples: np.ndarray, drops: Drops) -> tuple[Reports, np.ndarray]:
    """Give phasors to the rows that have samples, as `sample_column` returns them, and leave out damaged packets.

    Return the reports, and the row that each came from.
    """
    rows_by_kind: dict[tuple[int, int], list[int]] = defaultdict(list)
    for row, (anchor, pairs) in enumerate(zip(reports.anchor.tolist(), samples, strict=True)):
        rows_by_kind[anchor, 0 if pairs is None else len(pairs)].append(row)
    parts, sources = [reports[:0]], [np.zeros(0, int)]
    for (_, count), rows in rows_by_kind.items():
        part, packet = reports[np.array(rows)], np.arange(len(rows))
        if count:
            tone = turned_forwards(complex_samples(np.stack(list(samples[rows]))))
            part, packet = packet_reports(site, part, tone, drops)
        parts.append(part)
        sources.append(np.array(rows)[packet])
    return Reports.concat(parts), np.concatenate(sources)


def packet_reports(site: Site, packets: Reports, tone: np.ndarray, drops: Drops) -> tuple[Reports, np.ndarray]:
    """Turn one anchor's packets, with their complex samples (packet, sample), into rows with phasors.

    A dual-polarised board gives two rows, which share the RSSI by their power. Return each row's packet too.
    """
    anchor = int(packets.anchor[0])
    array, mismatch = site.array_of(anchor), f"the IQ of {site.anchor_ids[anchor]} does not fit the site file"
    problem = length_problem(array, tone.shape[1]) if array else _NO_ARRAY
    if array is None or problem:
        drops.count("pattern_mismatch", len(packets), f"{mismatch}: {problem}")
        return packets[:0], np.zeros(0, int)
    iq, other_period, usable = element_phasors(tone, array)
    drops.count(
        "pattern_mismatch",
        mismatched := int(np.count_nonzero(other_period)),
        f"{mismatch}: it repeats every {other_period.max()} samples, and the array's pattern "
        f"every {period_of(array)}. BRD4191A has 33; BRD4185A has 16, or 9 in 3x3 mode and 4 in 1x4 mode",
    )
    reason = "a packet's samples are not a steady tone that repeats with the array's pattern"
    drops.count("damaged", int((~usable).sum()) - mismatched, reason)

    power = (iq.real**2 + iq.imag**2).sum(axis=2)
    packet, polarization = np.nonzero(usable[:, None] & (power > 0))
    reports = packets[packet]
    reports.iq[:, : iq.shape[2]] = iq[packet, polarization]
    if array.dual_polarized:
        reports.polarization[:] = polarization + 1
        reports.rssi_dbm[:] += 10 * np.log10(power[packet, polarization] / power.mean(axis=1)[packet])
    return reports, packet


def _fault_of(cell: Any) -> str:
    """Say what is wrong with samples that `_pairs` cannot read."""
    listed = isinstance(cell, list | np.ndarray) and len(cell) > 0
    pairs = len(cell) // (1 if isinstance(cell[0], list | np.ndarray) else 2) if listed else 0
    fault = f"samples must list {MIN_SAMPLES} to {MAX_SAMPLES} pairs of I and Q"
    return f"{fault}, not {pairs}; {ONE_SAMPLE_A_SLOT}" if pairs > MAX_SAMPLES else f"{fault}, of 16 bits"


def _pairs(cell: Any) -> np.ndarray | None:
    if not isinstance(cell, list | np.ndarray) or len(cell) > 2 * MAX_SAMPLES:
        return None
    if type(cell) is list and len(cell) >= 2 * MIN_SAMPLES:
        with suppress(struct.error, ValueError):  # As a rule they are whole numbers, which are checked far quicker.
            return np.frombuffer(struct.Struct(f"{len(cell)}h").pack(*cell), np.int16).astype(np.float32).reshape(-1, 2)
    try:
        values = np.array(cell, float)
    except (TypeError, ValueError, OverflowError):
        return None
    paired = values.shape[1:] in ((), (2,)) and values.size % 2 == 0 and MIN_SAMPLES <= values.size // 2 <= MAX_SAMPLES
    return values.astype(np.float32).reshape(-1, 2) if paired and np.abs(values).max() <= _MAX_16_BIT else None
