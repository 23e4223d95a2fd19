"""Noisy reports of ranges, angles and IQ, made from the conventions alone."""

import tomllib
from dataclasses import replace

import numpy as np

from crossfix.shared.geometry import angles_deg
from crossfix.shared.reports import Joined, Reports, join
from crossfix.shared.site import Site
from tests.helpers import ROOM_TOML, plane_waves


def site_of(anchors_m, max_m=(12, 10, 3), min_m=(0, 0, 0), heights_m=(1, 1), **keys):
    anchors = [{"id": f"a{n}", "position_m": tuple(map(float, p))} for n, p in enumerate(anchors_m, 1)]
    area = {"min_m": min_m, "max_m": max_m, "tag_height_m": heights_m}
    return Site.model_validate({"name": "test", "area": area, "anchors": anchors} | keys)


def room_with(*replacements):
    text = ROOM_TOML
    for old, new in replacements:
        assert old in text
        text = text.replace(old, new, 1)
    return Site.model_validate(tomllib.loads(text))


def scattered(site, count, seed=0):
    low_m, high_m = site.building.tag_box_m + np.array([[0.7, 0.7, 0], [-0.7, -0.7, 0]])
    return np.random.default_rng(seed).uniform(low_m, high_m, (count, 3))


def measured(site, points_m, *, range_m=None, azimuth_deg=None, elevation_deg=None, blocked=0, tag="t", seed=0):
    """One report to a point and anchor. Each keyword is the noise of a quantity; None leaves it out."""
    random, points_m = np.random.default_rng(seed), np.array(points_m, float)
    fix, anchor = np.divmod(np.arange(len(points_m) * len(site.anchors)), len(site.anchors))
    local_m = np.einsum("rij,ri->rj", site.rotations[anchor], points_m[fix] - site.positions_m[anchor])
    exact = dict(zip(("azimuth_deg", "elevation_deg"), angles_deg(local_m), strict=True))
    exact["range_m"] = np.linalg.norm(local_m, axis=1)
    wrong = {
        "range_m": exact["range_m"] + random.lognormal(0.7, 0.8, len(fix)),
        "azimuth_deg": random.uniform(-180, 180, len(fix)),
        "elevation_deg": random.uniform(-90, 90, len(fix)),
    }
    lost = random.random(len(fix)) < blocked
    noises = {"range_m": range_m, "azimuth_deg": azimuth_deg, "elevation_deg": elevation_deg}
    columns = {
        name: np.where(lost, wrong[name], exact[name] + noise * random.normal(size=len(fix)))
        for name, noise in noises.items()
        if noise is not None
    }
    tag = tag if isinstance(tag, str) else np.array(tag, object)[fix]
    keys = {"tag": tag, "sequence": fix, "time_s": fix / 10, "anchor": anchor, "truth_m": points_m[fix]}
    return join(Reports.build(site, len(fix), **keys, **columns))


def waves(site, points_m, noise=0.1, seed=0):
    reports = plane_waves(site, points_m)
    error = np.random.default_rng(seed).normal(size=(*reports.iq.shape, 2)) @ [1, 1j]
    return join(replace(reports, iq=(reports.iq + noise * error).astype(np.complex64)))


def altered(joined, **columns):
    reports = joined.reports
    columns = {name: np.full_like(getattr(reports, name), values) for name, values in columns.items()}
    return Joined(replace(reports, **columns), joined.fix)


def errors_m(estimates, joined):
    return np.linalg.norm((estimates.position_m - joined.truth_m)[:, :2], axis=1)


def stroll(site, count):
    """Points (count, xyz) of a walk all over a site's area, at about 1.2 m/s if they are 0.1 s apart."""
    low_m, high_m = site.building.tag_box_m + np.array([[1, 1, 0], [-1, -1, 0]])
    phase = np.arange(count)[:, None] * 0.12 / np.linalg.norm(high_m - low_m) * np.array([2.3, 3.7, 0])
    return low_m + (high_m - low_m) * (1 + np.sin(phase)) / 2
