"""From the raw samples of Bluetooth constant tone extensions (CTE) to one phasor per element."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from crossfix.shared.site.arrays import Array

REFERENCE_SAMPLES = 8
MIN_SAMPLES, MAX_SAMPLES = 9, 82
#: How many samples the longest CTE has with slots of 2 us. With slots of 1 us the count is always even.
MAX_SAMPLES_2US = 45
#: A radio's mark for a sample that it could not take, if its samples have 8 bits and if they have 16.
INVALID_8_BIT, INVALID_16_BIT = -128, -32768
#: Of measured packets, 999 in 1,000 exceed 0.95 in the reference, and 995 exceed 0.9 in their repeats.
MIN_REFERENCE_COHERENCE = 0.8
MIN_REPEAT_COHERENCE = 0.8
#: Past this, the reference period cannot say how many whole turns the tone makes between two snapshots.
MAX_REFINEMENT_RAD = np.radians(150)
#: The lengths of the built-in boards' patterns.
KNOWN_PERIODS = (4, 9, 16, 33)


class Phasors(NamedTuple):
    """The result for a batch of packets."""

    iq: np.ndarray  # complex64 (packet, polarisation, element); 0 where there was no valid sample
    #: (packet,): the period with which the samples repeat, where that is not the array's. Otherwise 0.
    other_period: np.ndarray
    usable: np.ndarray  # (packet,)


def period_of(array: Array) -> int:
    """The number of samples in one snapshot."""
    steps = len(array.switched_elements)
    return 1 + 2 * steps if array.dual_polarized else steps


def length_problem(array: Array, samples: int) -> str | None:
    """Say why packets with this many complex samples cannot come from the array as it is configured."""
    if array.slot_us == 2 and samples > MAX_SAMPLES_2US:
        return f"{samples} samples need slots of 1 us, but the site file has slot_us = 2"
    if array.slot_us == 1 and samples == MAX_SAMPLES_2US:
        return f"{samples} samples come from slots of 2 us: set slot_us = 2 for this array in the site file"
    if samples - (REFERENCE_SAMPLES - 1) < period_of(array):
        return (
            f"{samples} samples are too few for a pattern of {period_of(array)}: lengthen the CTE, or check the board"
        )
    return None


def complex_samples(samples: np.ndarray) -> np.ndarray:
    """Turn samples (packet, sample, iq) into I + jQ (packet, sample), with 0 for one that the radio could not take."""
    invalid: int | np.ndarray = INVALID_8_BIT
    if samples.dtype != np.int8:
        invalid = np.where(np.abs(samples).max(axis=(1, 2)) <= -INVALID_8_BIT, INVALID_8_BIT, INVALID_16_BIT)[:, None]
    tone = samples.astype(np.float32, order="C").view(np.complex64)[..., 0]
    tone[(samples[..., 0] == invalid) | (samples[..., 1] == invalid)] = 0
    return tone


def turned_forwards(tone: np.ndarray) -> np.ndarray:
    """Mend the samples (packet, sample) of a radio that negates Q, or swaps I and Q.

    On LE 1M a CTE lies 250 kHz above the carrier, so it turns a quarter forwards in each microsecond of the reference
    period. Either habit makes it turn backwards, and mirrors every direction. On LE 2M it turns a half, which does not
    tell, and is left as it is.
    """
    advance = _advance(tone[:, : REFERENCE_SAMPLES - 1], 1)
    return np.where((-advance.imag > np.abs(advance.real))[:, None], tone.conj(), tone)


def element_phasors(tone: np.ndarray, array: Array) -> Phasors:
    """Remove the tone and average the snapshots, a snapshot being one round of the switching pattern.

    `tone` is (packet, sample), from `complex_samples`, and turns forwards. Its length must pass `length_problem`.
    The reference period gives a rough rate for the tone, and the phase between one snapshot and the next refines it.
    """
    period, spacing_us = period_of(array), 2 * array.slot_us

    # The last reference sample is taken as the switch starts to move, so it is left out.
    reference, switched = tone[:, : REFERENCE_SAMPLES - 1], tone[:, REFERENCE_SAMPLES:]
    advance, coherence = _repeat(reference, 1)
    rate_rad_us = np.angle(advance)
    rate_rad_us += _missed_rad(_advance(reference, 4), rate_rad_us * 4) / 4
    # The tone turns a quarter each microsecond on LE 1M, and a half on LE 2M.
    usable = (coherence >= MIN_REFERENCE_COHERENCE) & (np.sin(rate_rad_us + np.pi / 8) > -0.9)

    other_period = np.zeros(len(tone), int)
    if switched.shape[1] > period:
        advance, coherence = _repeat(switched, period)
        missed_rad = _missed_rad(advance, rate_rad_us * period * spacing_us)
        rate_rad_us += missed_rad / (period * spacing_us)
        other_period = _other_period(switched, period, coherence)
        usable &= (coherence >= MIN_REPEAT_COHERENCE) & (abs(missed_rad) <= MAX_REFINEMENT_RAD) & (other_period == 0)
        if (lag := switched.shape[1] // (2 * period) * period) > period:
            rate_rad_us += _missed_rad(_advance(switched, lag), rate_rad_us * lag * spacing_us) / (lag * spacing_us)

    cycle = tone[:, REFERENCE_SAMPLES - 1 :]
    step = np.arange(cycle.shape[1], dtype=np.float32)
    phase_rad = rate_rad_us[:, None] * (spacing_us * step)
    wiring = _wiring(array, cycle.shape[1])
    taken = (cycle != 0) @ wiring
    iq = (cycle * (np.cos(phase_rad) - 1j * np.sin(phase_rad))) @ wiring / np.maximum(taken, 1)
    iq = iq.astype(np.complex64).reshape(len(tone), 1 + array.dual_polarized, len(array.elements_m))
    usable &= 2 * np.count_nonzero(taken, axis=1) > taken.shape[1]
    return Phasors(iq, other_period, usable)


def _advance(samples: np.ndarray, lag: int) -> np.ndarray:
    """Correlate samples (packet, sample) with themselves, and return the sum (packet,)."""
    return np.vecdot(samples[:, :-lag], samples[:, lag:])


def _repeat(samples: np.ndarray, lag: int) -> tuple[np.ndarray, np.ndarray]:
    """Return `_advance` (packet,), and its size from 0 to 1."""
    early, late = samples[:, :-lag], samples[:, lag:]
    power = samples.real**2 + samples.imag**2
    most = np.sqrt(np.vecdot(power[:, :-lag], late != 0) * np.vecdot(power[:, lag:], early != 0))
    total = _advance(samples, lag)
    return total, abs(total) / np.maximum(most, np.finfo(np.float32).tiny)


def _missed_rad(advance: np.ndarray, expected_rad: np.ndarray) -> np.ndarray:
    return np.angle(advance * np.exp(-1j * expected_rad))


def _other_period(switched: np.ndarray, period: int, coherence: np.ndarray) -> np.ndarray:
    """Find (packet,) the packets that repeat far better with another board's period.

    A plane wave repeats from one row of patches to the next as well, so a fair coherence alone proves nothing.
    """
    other = np.zeros(len(switched), int)
    doubtful = np.flatnonzero(coherence < 0.97)
    for known in sorted(KNOWN_PERIODS, reverse=True):
        if len(doubtful) and known != period and switched.shape[1] >= known + 12:
            better = 1 - _repeat(switched[doubtful], known)[1] < (1 - coherence[doubtful]).clip(max=0.25) / 5
            other[doubtful[better]] = known
    return other


@lru_cache(maxsize=64)
def _wiring(array: Array, samples: int) -> np.ndarray:
    """Return (sample, polarisation x element): 1 where a sample, counted from the last reference one, belongs."""
    elements, order = len(array.elements_m), np.array(array.switched_elements)
    outputs = elements * (1 + array.dual_polarized)
    if array.dual_polarized:
        order = np.concatenate([[-1], np.stack([order, order + elements], axis=1).ravel()])
    wiring = (np.resize(order, samples)[:, None] == np.arange(outputs)).astype(np.float32)
    if samples > len(order):
        wiring[0] = 0
    return wiring
