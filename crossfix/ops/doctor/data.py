"""Checks on the reports themselves, live or recorded."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from crossfix.ops.doctor.joining import check_counters
from crossfix.ops.doctor.verdicts import Verdict
from crossfix.shared.errors import InputError
from crossfix.shared.geometry import CHANNEL_HZ, SPEED_OF_LIGHT_M_S, steering
from crossfix.shared.reports import Joined, Reports
from crossfix.shared.reports.recording import read_joined, stray_counters
from crossfix.shared.site import Site
from crossfix.survey.diagnosis.anchors import diagnose_anchors

#: The checks look at an even sample of up to this many rows.
MAX_ROWS = 400_000
FIT_ROWS, LEAST_FIT_ROWS = 200, 30
#: Below this `wave_fit`, the IQ is not from the array that the site file describes. docs/doctor.md has the figures.
LEAST_FIT = 0.2
#: Any few phasors are close to some plane wave.
LEAST_FIT_ELEMENTS = 5


def check_recordings(site: Site, paths: list[Path]) -> Iterator[Verdict]:
    """Read recordings, and check what they hold."""
    rows, sample, stride = np.zeros(len(site.anchors), int), [], 1
    for path in paths:
        try:
            for joined in read_joined(site, path):
                rows += np.bincount(joined.reports.anchor, minlength=len(rows))
                sample.append(joined[::stride])
                if sum(len(part.fix) for part in sample) > MAX_ROWS:
                    sample, stride = [Joined.concat(sample)[::2]], 2 * stride
        except InputError as error:
            yield Verdict(
                "recording", str(error), "mend the site file or the recording; `crossfix import` converts logs."
            )
            return
    for name, count in zip(site.anchor_ids, rows.tolist(), strict=True):
        advice = "check that it was running when the recording was made, and that a tag came near it."
        yield (
            Verdict(f"anchor {name}", f"{count} rows")
            if count
            else Verdict(f"anchor {name}", "silent: no rows", advice)
        )
    yield from check_counters(sum((stray_counters(site, path) for path in paths), Counter()))
    yield from check_reports(site, Joined.concat(sample))


def check_reports(site: Site, joined: Joined) -> Iterator[Verdict]:
    """Check calibrated fixes: that they join, that their IQ fits the arrays, and that the anchors agree."""
    heard = joined.heard(len(site.anchors))
    shared = heard.sum(axis=1) > 1
    summary = f"{shared.sum()} of {len(joined)} fixes have two or more anchors"
    if len(site.anchors) > 1 and shared.mean() < 0.1:
        advice = (
            "put a tag in range of several anchors. They must give it one id, and their times must agree to within a "
            "second, or to within [joining] window_s if that is set."
        )
        yield Verdict("joining", summary, advice)
    else:
        yield Verdict("joining", summary)

    reports, misfits = joined.reports, []
    with_iq = np.flatnonzero(reports.has_iq)
    for anchor in np.flatnonzero(heard.any(axis=0) & (site.element_counts >= LEAST_FIT_ELEMENTS)).tolist():
        rows = with_iq[reports.anchor[with_iq] == anchor]
        if (
            len(rows) >= LEAST_FIT_ROWS
            and wave_fit(site.elements_m[anchor], reports[rows[:: -(-len(rows) // FIT_ROWS)]]) < LEAST_FIT
        ):
            misfits.append(anchor)
            yield Verdict(
                f"anchor {site.anchor_ids[anchor]}",
                "its IQ does not fit its array: it is little more like a wave than random phases are",
                "check the array's board, pattern (the order of switching) and pitch_m against the radio's settings.",
            )
    joined = joined.where(~np.isin(reports.anchor, misfits))
    if not len(joined) or not (shared.any() or np.isfinite(joined.truth_m).any()):
        return
    findings = diagnose_anchors(site, joined)
    for finding in findings:
        advice = (
            "`crossfix calibrate` mends this from a recording."
            if finding.mend
            else ("check its position_m, its mounting, and what stands in front of it.")
        )
        yield Verdict("bearings", finding.message, advice)
    if not findings:
        yield Verdict(
            "bearings", "no anchor disagrees with the rest (this shows only if tags were in three or more places)"
        )


def wave_fit(elements_m: np.ndarray, reports: Reports) -> float:
    """Say how much better one plane wave explains the rows than it does with random phases.

    0 is no better, and 1 is a perfect fit.
    """
    iq = reports.iq[:, : len(elements_m)].astype(complex)
    iq /= np.linalg.norm(iq, axis=1, keepdims=True) * np.sqrt(len(elements_m))
    wavelengths = np.ptp(elements_m, axis=0).max() * CHANNEL_HZ.max() / SPEED_OF_LIGHT_M_S
    axis = np.linspace(-1, 1, int(np.clip(24 * wavelengths, 24, 120)))
    grid = np.stack(np.broadcast_arrays(0, axis[:, None], axis), axis=-1).reshape(-1, 3)
    # The band is 3% wide, so its middle serves for every channel.
    waves = steering(elements_m, grid[np.linalg.norm(grid, axis=1) <= 1.05], 17).conj().T
    scrambled = iq * np.exp(2j * np.pi * np.random.default_rng(0).random(iq.shape))
    actual, chance = (np.median((abs(rows @ waves) ** 2).max(axis=1)) for rows in (iq, scrambled))
    return float((actual - chance) / (1 - chance))
