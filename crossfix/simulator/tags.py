"""How simulated tags differ from each other: in power, and in which way they point."""

import zlib
from dataclasses import replace

import numpy as np

from crossfix.simulator.conditions import Conditions

#: Tags are this much stronger or weaker than the usual one, evenly spread.
POWER_SPREAD_DB = 4.0
#: This share of the tags are dipoles that point anywhere. The rest send about equally every way.
DIPOLE_SHARE = 0.5
#: A carried tag swings round once in about this distance.
_TURN_M = 25.0
#: A real tag is no perfect dipole: this much of its amplitude goes every way, which fills the nulls to -12 dB.
_STRAY_FIELD = 0.25
#: The gain of a short dipole, as a ratio of amplitudes.
_DIPOLE_GAIN = 1.5**0.5


def tag_draws(tag: np.ndarray, seed: int) -> np.ndarray:
    """Return numbers in [0, 1) that depend only on the seed and each tag's id (packet,).

    They are (packet, 4), and decide its power, tilt, heading and kind of antenna.
    """
    hashes = np.array([zlib.crc32(name.encode(), seed % 2**32) for name in tag.tolist()], np.uint64)
    return scatter(hashes[:, None] * np.uint64(4) + np.arange(4, dtype=np.uint64))


def scatter(keys: np.ndarray) -> np.ndarray:
    """Turn whole numbers (...) into numbers in [0, 1) that look unrelated, by multiplying and folding their bits."""
    bits = keys.astype(np.uint64) + np.uint64(1)
    for _ in range(3):
        bits = bits * np.uint64(0x9E3779B97F4A7C15)  # 2^64 over the golden ratio, as in Fibonacci hashing.
        bits ^= bits >> np.uint64(32)
    return (bits >> np.uint64(11)) / 2.0**53


def power_db(draws: np.ndarray) -> np.ndarray:
    """Return each tag's power (packet,) against the usual one, from its `tag_draws`."""
    return (POWER_SPREAD_DB * (2 * draws[:, 0] - 1)).astype(np.float32)


def with_antennas(scenes: Conditions, draws: np.ndarray, tag_m: np.ndarray, dipole_share: float) -> Conditions:
    """Make dipoles of some scenes' tags, by their `tag_draws`. Each turns as its place (scene, xyz) changes."""
    _, up, heading, kind = draws.T
    heading_rad, level = 2 * np.pi * (heading + tag_m[:, :2].sum(axis=1) / _TURN_M), np.sqrt(1 - up**2)
    axes = np.column_stack([level * np.cos(heading_rad), level * np.sin(heading_rad), up])
    dipole = kind[:, None] < dipole_share
    return replace(
        scenes,
        tag_dipole=(dipole * _DIPOLE_GAIN * axes).astype(np.float32),
        tag_field=np.where(dipole, _STRAY_FIELD * scenes.tag_field, scenes.tag_field),
    )
