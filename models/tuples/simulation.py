"""Simulated fixes to train on, from tags and radios of every habit."""

import numpy as np

from crossfix.locating.tuples.pairing import MAX_SLOTS
from crossfix.models.tuples.batches import ROWS, TrainingFixes
from crossfix.shared.site import Site
from crossfix.simulator.channel import hear_anywhere
from crossfix.simulator.random_sites import random_places_m

#: The shares of the tags that are outside the area, dropped or held high, and dipoles that point anywhere.
OUTSIDE_SHARE, ODD_HEIGHT_SHARE, DIPOLE_SHARE = 0.09, 0.06, 0.45
#: The share of the fixes in a site that was measured with a tape.
TAPED_SHARE = 0.2
#: A fix seldom shows that its site is taped or its tag dropped. The radius must hold those too, so they count more.
_TAPED_RADIUS_WEIGHT, _ODD_HEIGHT_RADIUS_WEIGHT = 2.0, 4.0
#: The share of the tags that send on the three advertising channels. Most of the others use one data channel a packet.
_ADVERTISING_SHARE = 0.42
#: To choose the anchors that may hear a tag, a slab between them counts as this far.
_SLAB_M = 4.0


def nearest_anchors(site: Site, positions_m: np.ndarray) -> np.ndarray:
    """Return the anchors (fix, slot) with arrays that are likeliest to hear tags at positions (fix, xyz)."""
    used, floor_of = np.flatnonzero(site.element_counts), site.building.floor_of
    slabs = np.abs(floor_of(positions_m[:, 2:]) - site.served_floors[used])
    apart_m = np.linalg.norm(positions_m[:, None] - site.positions_m[used], axis=2) + _SLAB_M * slabs
    return used[np.sort(np.argsort(apart_m)[:, :MAX_SLOTS])]


def simulated(site: Site, rng: np.random.Generator, count: int, outside_share: float = OUTSIDE_SHARE) -> TrainingFixes:
    """Simulate fixes in and around a site, each with furniture, surfaces and hardware of its own."""
    positions_m = random_places_m(site, rng, count, outside_share, ODD_HEIGHT_SHARE)
    anchor = nearest_anchors(site, positions_m)
    channel = (rng.integers(37, size=(count, 1)) + rng.integers(1, 13, (count, 3)).cumsum(axis=1)) % 37
    advertising = rng.random(count) < _ADVERTISING_SHARE
    channel[advertising] = 37 + (rng.integers(3, size=(advertising.sum(), 1)) + np.arange(3)) % 3
    taped = rng.random(count) < TAPED_SHARE
    iq, rssi_dbm, traits = hear_anywhere(site, positions_m, anchor, channel, rng, DIPOLE_SHARE, taped)
    low_m, high_m = site.building.tag_heights_m[site.building.floor_of(positions_m[:, 2])].T
    odd = np.abs(positions_m[:, 2] - positions_m[:, 2].clip(low_m, high_m)) > 0.1

    iq[rng.random(count) < np.where(advertising, 0.08, 0.9), :, 1:] = 0
    # Some radios report one polarisation only: whichever is stronger, or a fixed one, which may be the weaker always.
    kind, stronger = rng.random((count, 1, 1)), rssi_dbm.argmax(axis=-1)
    port = np.select([kind < 0.06, kind < 0.12], [stronger, 1 - stronger], kind < 0.18)
    iq[(kind < 0.24)[..., None] & (port[..., None] != np.arange(2))] = 0
    named = rng.random((count, 1, 1, 1)) < np.where(kind[..., None] < 0.24, 0.3, 1)
    shape = (*anchor.shape, ROWS)
    return TrainingFixes(
        positions_m,
        anchor,
        iq.reshape(*shape, -1),
        np.broadcast_to(channel[:, None, :, None], rssi_dbm.shape).reshape(shape),
        np.broadcast_to(named * np.array([1, 2]), rssi_dbm.shape).reshape(shape),
        rssi_dbm.reshape(shape),
        traits,
        np.select([odd, taped], [_ODD_HEIGHT_RADIUS_WEIGHT, _TAPED_RADIUS_WEIGHT], 1),
    )
