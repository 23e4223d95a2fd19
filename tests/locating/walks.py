"""Paths, and fixes along them, for the tests of tracking and zones."""

import numpy as np
from scipy.signal import lfilter

from crossfix.locating.fixes import Fixes, radius95_m
from crossfix.shared.site import Area, Site

AREA = Area(min_m=(-50, -50, 0), max_m=(50, 50, 3), tag_height_m=(1, 1))
SITE = Site(name="open", area=AREA, anchors=[{"id": "a", "position_m": (0, 0, 3)}])
SIGMA_M = 0.2


def noisy(path_m, *, time_s=None, sigma_m=SIGMA_M, tag="t", seed=0, lasting_s=0, height_m=1):
    """Fixes at 10 Hz along a path (fix, xy), with honest covariances. Their errors may last."""
    count = len(path_m)
    sigma_m = np.broadcast_to(sigma_m, (count, 2))
    errors = np.random.default_rng(seed).normal(size=(count, 2))
    if lasting_s:
        errors = drifting(lasting_s, (count, 2), seed)
    position_m = np.column_stack([path_m + sigma_m * errors, np.broadcast_to(height_m, count)])
    covariance_m2 = sigma_m[:, None] ** 2 * np.eye(2)
    time_s = np.arange(count) / 10 if time_s is None else time_s
    labels = np.full(count, tag, object), np.arange(count), time_s
    return Fixes(
        position_m,
        covariance_m2,
        radius95_m(covariance_m2),
        np.full(count, 4),
        np.empty((count, 0, 3)),
        np.zeros((count, 3)),
        *labels,
    )


def crowd(tags, path_m, **keys):
    """Fixes of several tags that take the same path, tag after tag."""
    return Fixes.concat([noisy(path_m, tag=f"t{seed}", seed=seed, **keys) for seed in range(tags)])


def error_m(fixes, path_m):
    return np.linalg.norm(fixes.position_m[:, :2] - path_m, axis=1)


def line(count, speed_m_s=1.0, start_m=0.0):
    return np.column_stack([start_m + speed_m_s * np.arange(count) / 10, np.zeros(count)])


def drifting(lasting_s, shape, seed):
    """Errors (fix, ...) at 10 Hz of variance 1, four fifths of which last."""
    slow, fresh = np.random.default_rng(seed).normal(size=(2, shape[0] + 200, *shape[1:]))
    kept = np.exp(-0.1 / lasting_s)
    return (0.8**0.5 * lfilter([np.sqrt(1 - kept**2)], [1, -kept], slow, axis=0) + 0.2**0.5 * fresh)[200:]


def through(*corners_m):
    """A walk (fix, xy) at 1 m/s."""
    along_m = np.append(0, np.linalg.norm(np.diff(corners_m, axis=0), axis=1).cumsum())
    return np.column_stack(
        [np.interp(np.arange(0, along_m[-1], 0.1), along_m, axis) for axis in np.transpose(corners_m)]
    )


def standing(count, x_m, y_m):
    return np.tile([x_m, y_m], (count, 1)).astype(float)


def box(name, left, right, bottom=-5, top=5, **keys):
    return {"name": name, "polygon_m": [[left, bottom], [right, bottom], [right, top], [left, top]], **keys}


#: Two floors. On each, two rooms stand side by side, with doors onto a hall at x = 1 to 2 and 8 to 9.
HOUSE = Site(
    name="house",
    area=Area(min_m=(0, 0, 0), max_m=(10, 8, 6), tag_height_m=(0.8, 1.2)),
    anchors=SITE.anchors,
    floors=[{"name": "down", "level_m": 0}, {"name": "up", "level_m": 3}],
    walls=[
        {"floor": floor, "line_m": line_m, "material": "brick"}
        for floor in ("down", "up")
        for line_m in ([(5, 0), (5, 5)], [(0, 5), (1, 5)], [(2, 5), (8, 5)], [(9, 5), (10, 5)])
    ],
    zones=[
        box(f"{floor} {name}", *sides_m, floor=floor)
        for floor in ("down", "up")
        for name, *sides_m in (("west", 0, 5, 0, 5), ("east", 5, 10, 0, 5), ("hall", 0, 10, 5, 8))
    ],
)
