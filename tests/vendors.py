"""Vendors' messages, made from the formats' descriptions and not from the parsers."""

import json

import numpy as np

from crossfix.shared.geometry import CHANNEL_HZ, angles_deg
from crossfix.shared.site.arrays import BOARDS
from crossfix.shared.site.calibration import coupling_matrix
from crossfix.shared.site.profiles import profile_of

LOCATORS = {
    "ble-pd-0A0000000001": (2, 2, 0),
    "ble-pd-0A0000000002": (6, 2, 90),
    "ble-pd-0A0000000003": (4, 5, -30),
}
CONFIG = {
    "version": 1,
    "id": "positioning-hall",
    "locators": [
        {"id": name, "coordinate": {"x": x, "y": y, "z": 3}, "orientation": {"x": 180, "y": 0, "z": heading}}
        for name, (x, y, heading) in LOCATORS.items()
    ],
}
TAG = "ble-pd-00AA11BB22CC"


def cte_samples(entries, *, count=82, slot_us=1, rate_deg_us=93.0, noise=0.0, seed=0):
    """Silicon Labs' `samples` for the phasors of a pattern's entries."""
    n = np.arange(count)
    time_us = np.where(n < 8, n, 7 + 2 * slot_us * (n - 7))
    tone = (
        70 * np.asarray(entries)[np.maximum(n - 7, 0) % len(entries)] * np.exp(1j * np.radians(rate_deg_us * time_us))
    )
    pairs = np.stack([tone.real, -tone.imag], axis=1) + np.random.default_rng(seed).normal(0, noise, (count, 2))
    return pairs.round().clip(-127, 127).astype(int).ravel().tolist()


def towards(locator, point_m):
    """The unit vector to a point, in the frame of a locator on the ceiling."""
    x, y, heading = LOCATORS[locator]
    east, north, up = np.subtract(point_m, (x, y, 3))
    along = complex(east, north) * np.exp(-1j * np.radians(heading))
    vector = np.array([along.real, -along.imag, -up])
    return vector / np.linalg.norm(vector)


def iq_report(locator, point_m, sequence, channel=17):
    """A BRD4191A's report of a tag at some point, with the board's usual distortion."""
    patch = np.arange(16)
    u = towards(locator, point_m)
    path_m = 0.037 * ((patch % 4 - 1.5) * u[0] + (1.5 - patch // 4) * u[1])
    board = BOARDS["BRD4191A"]
    profile = profile_of(board)
    wave = np.exp(2j * np.pi * CHANNEL_HZ[channel] * profile["array_scale"] * path_m / 299_792_458)
    v, h = (
        coupling_matrix(board, profile[f"coupling_{port}"])
        @ wave
        * np.exp(1j * np.radians(profile[f"phases_{port}_deg"]))
        for port in "vh"
    )
    entries = [1, *np.stack([v, 0.5j * h], axis=1).ravel()]
    return {
        "channel": channel,
        "rssi": -58,
        "sequence": sequence,
        "samples": cte_samples(entries, noise=1, seed=sequence),
    }


def angle_report(locator, point_m, sequence):
    azimuth, elevation = map(float, angles_deg(towards(locator, point_m)))
    stdevs = {"azimuth_stdev": 1.5, "elevation_stdev": 2, "distance_stdev": 0}
    return {"azimuth": azimuth, "elevation": elevation, "distance": 40, "sequence": sequence} | stdevs


def write_config(folder, config=CONFIG):
    path = folder / "positioning_config.json"
    path.write_text(json.dumps(config))
    return path


def clockwise_angles(site, anchor, point_m):
    """Whole degrees, as a u-blox anchor reports them."""
    azimuth, elevation = angles_deg((np.array(point_m) - site.positions_m[anchor]) @ site.rotations[anchor])
    return -round(float(azimuth)), round(float(elevation))


def per_axis_angles(site, anchor, point_m):
    """Whole degrees, as later u-blox firmware reports them."""
    towards_m = (np.array(point_m) - site.positions_m[anchor]) @ site.rotations[anchor]
    _, left, up = np.degrees(np.arcsin(towards_m / np.linalg.norm(towards_m))).tolist()
    return -round(left), round(up)


def uudf(site, anchor, point_m, clock_ms, counter=None):
    azimuth, elevation = (clockwise_angles if counter is None else per_axis_angles)(site, anchor, point_m)
    line = f'+UUDF:00AA11BB22CC,-57,{azimuth},{elevation},0,37,"{site.anchor_ids[anchor]}","",{clock_ms}'
    return f"\r\n{line}{'' if counter is None else f',{counter}'}\r\n"


def with_array(site, **array):
    """The site with one array of its own on every anchor."""
    return site.changed(arrays={"own": array}, anchors=[a.model_dump() | {"array": "own"} for a in site.anchors])
