"""Small sites and exact reports for any test."""

import json
import subprocess
import sys

import numpy as np
from hypothesis import strategies as st

from crossfix.shared.geometry import steering
from crossfix.shared.reports import Reports
from crossfix.shared.reports.rows import columns_from_reports

CROSSFIX = [sys.executable, "-P", "-m", "crossfix"]

ROOM_TOML = """
name = "room"

[area]
min_m = [0, 0, 0]
max_m = [8, 6, 3]
tag_height_m = [1.2, 1.2]

[arrays.ell]
elements_m = [[0, 0], [0.05, 0], [0.1, 0], [0, 0.05], [0, 0.1]]
""" + "".join(
    f'\n[[anchors]]\nid = "a{n}"\nposition_m = [{x}, {y}, 2.6]\nyaw_deg = {yaw}\npitch_deg = -30\narray = "ell"\n'
    for n, (x, y, yaw) in enumerate([(0.2, 0.2, 45), (7.8, 0.2, 135), (7.8, 5.8, -135), (0.2, 5.8, -45)], 1)
)


def run_crossfix(*arguments, **options):
    """Run the command as a user would."""
    return subprocess.run([*CROSSFIX, *map(str, arguments)], capture_output=True, text=True, timeout=300, **options)


def plane_waves(site, points_m, *, tag="t1", channels=(37, 38, 39), first_sequence=0):
    """Noise-free line-of-sight IQ from every anchor, one fix to a point, 0.1 s apart."""
    points_m = np.array(points_m, float)
    fix, anchor, channel = (
        axis.ravel() for axis in np.meshgrid(range(len(points_m)), range(len(site.anchors)), channels, indexing="ij")
    )
    offset_m = np.einsum("rij,ri->rj", site.rotations[anchor], points_m[fix] - site.positions_m[anchor])
    distance_m = np.linalg.norm(offset_m, axis=1)
    return Reports.build(
        site,
        len(fix),
        tag=tag,
        sequence=first_sequence + fix,
        time_s=fix / 10,
        anchor=anchor,
        channel=channel,
        rssi_dbm=-42 - 20 * np.log10(distance_m),
        iq=steering(site.elements_m[0], offset_m / distance_m[:, None], channel),
        truth_m=points_m[fix],
    )


def report_messages(site, reports):
    """Yield each anchor's id and its rows as the JSON of `report/<anchor>`."""
    for anchor, anchor_id in enumerate(site.anchor_ids):
        columns = columns_from_reports(site, reports[reports.anchor == anchor])
        rows = zip(*(column.tolist() for column in columns.values()), strict=True)
        if rows := [{name: cell for name, cell in zip(columns, row, strict=True) if cell == cell} for row in rows]:
            yield anchor_id, json.dumps(rows).encode()


@st.composite
def damaged(draw, payload):
    """A valid message with a few stretches overwritten, cut out or put in."""
    data = bytearray(payload)
    for _ in range(draw(st.integers(1, 3))):
        start, junk = draw(st.integers(0, len(data))), draw(st.binary(max_size=6))
        data[start : start + draw(st.sampled_from([len(junk)] * 4 + [0, 40]))] = junk
    return bytes(data)
