"""Whether an anchor's IQ comes from its array's elements in the order that the site file says."""

from collections.abc import Iterator

import numpy as np

from crossfix.shared.geometry import CHANNEL_HZ, SPEED_OF_LIGHT_M_S, steering
from crossfix.shared.reports import Reports
from crossfix.shared.site import Site
from crossfix.survey.diagnosis.findings import Finding
from crossfix.survey.folds import some_of

#: An anchor is judged on at most this many rows, and not at all on fewer than the least.
_MAX_ROWS, _MIN_ROWS = 200, 30
#: Any few phasors are close to some plane wave.
_MIN_ELEMENTS = 5
#: IQ is not from the array if one wave explains less than this of what it cannot explain of random phases.
#: On five measured BRD4191A at five points, the right order gave 0.31 to 0.73, and a random one 0.04 to 0.10.
_MIN_FIT = 0.2
#: Another order of the elements is named if it leaves less unexplained in this share of the rows...
_BETTER_SHARE = 0.75
#: ...and the median row is left with at most this share of what the given order leaves.
_BETTER_RATIO = 0.9
#: The band is 3% wide, so its middle serves for every channel.
_MIDDLE_CHANNEL = 17
_ADVICE = "check the array's board, pattern (the order of switching) and pitch_m against the radio's settings."


def wrong_patterns(site: Site, reports: Reports) -> dict[int, Finding]:
    """Name, by index, the anchors whose calibrated IQ fits no wave, or fits better in another order."""
    findings, with_iq = {}, np.flatnonzero(reports.has_iq)
    for anchor in np.flatnonzero(site.element_counts >= _MIN_ELEMENTS).tolist():
        rows = with_iq[reports.anchor[with_iq] == anchor]
        if len(rows) >= _MIN_ROWS and (fault := _fault(site, anchor, reports[rows[some_of(len(rows), _MAX_ROWS)]])):
            findings[anchor] = Finding("arrays", f"the IQ of anchor {site.anchor_ids[anchor]!r} {fault}", _ADVICE)
    return findings


def _fault(site: Site, anchor: int, reports: Reports) -> str | None:
    elements_m = site.elements_m[anchor]
    waves = _waves(elements_m)
    iq = reports.iq[:, : len(elements_m)]
    iq = iq / np.linalg.norm(iq, axis=1, keepdims=True)

    def unexplained(rows: np.ndarray) -> np.ndarray:
        """The share (row,) of the power that the best plane wave leaves. The 0.02 stands for the grid's step."""
        return 1.02 - (np.abs(rows @ waves) ** 2).max(axis=1)

    given, best, fault = unexplained(iq), _BETTER_RATIO, None
    # A slip of one sample on a dual-polarised board shifts only one polarisation's rows.
    kinds = [reports.polarization == code for code in np.unique(reports.polarization)]
    for words, order in _other_orders(site, anchor):
        ratio = unexplained(iq[:, order]) / given
        for rows in (ratio[kind] for kind in kinds if kind.sum() >= _MIN_ROWS / 2):
            if np.mean(rows < 1) >= _BETTER_SHARE and np.median(rows) < best:
                best, fault = np.median(rows), f"does not fit its array's pattern: it fits better {words}"
    scrambled = iq * np.exp(2j * np.pi * np.random.default_rng(0).random(iq.shape)).astype(np.complex64)
    if fault is None and np.median(given) > (1 - _MIN_FIT) * np.median(unexplained(scrambled)):
        return "does not fit its array: it is little more like a wave than random phases are"
    return fault


def _waves(elements_m: np.ndarray) -> np.ndarray:
    """Return unit matched filters (element, direction), on a grid of direction cosines much finer than the beam."""
    wavelengths = np.ptp(elements_m, axis=0).max() * CHANNEL_HZ.max() / SPEED_OF_LIGHT_M_S
    axis = np.linspace(-1, 1, int(np.clip(24 * wavelengths, 24, 120)))
    grid = np.stack(np.broadcast_arrays(0, axis[:, None], axis), axis=-1).reshape(-1, 3)
    waves = steering(elements_m, grid[np.linalg.norm(grid, axis=1) <= 1.05], _MIDDLE_CHANNEL)
    return (waves.conj().T / np.sqrt(len(elements_m))).astype(np.complex64)


def _other_orders(site: Site, anchor: int) -> Iterator[tuple[str, np.ndarray]]:
    """Yield, with words for it, each order (element,) that undoes a slip between the switching and the samples."""
    array = site.array_of(anchor)
    assert array is not None
    visited = np.array(list(dict.fromkeys(array.switched_elements)))
    for steps in sorted(range(1, len(visited)), key=lambda steps: min(steps, len(visited) - steps)):
        order = np.empty_like(visited)
        order[visited] = np.roll(visited, steps)
        places = min(steps, len(visited) - steps)
        yield f"with the order shifted by {places} element{'s' * (places > 1)}", order
