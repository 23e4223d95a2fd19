"""Sites for the page to show, each with a real broker, real anchors and a real server."""

import json
import math
import sys
import threading
import time
from contextlib import contextmanager
from itertools import count
from typing import NamedTuple
from urllib.parse import quote

import httpx
import numpy as np

from crossfix.shared.site import load_site
from tests.live import Lab, get_json, wait_for

ODD_TAG = "a/b%2F<img src=x>?#"
ZONE = "<b>bay</b>"
LONG_NAME = "Bariatric bed with pressure mattress, on loan from orthopaedics"
ADMIN_TOKEN = "deleting-token"
PLAN = '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 8 6"><path d="M1 1h2v2h-2z" fill="red"/></svg>'


class Setting(NamedTuple):
    """A site file, the anchors that are started, and where tags stand (x, y, z)."""

    toml: str
    anchors: list[str]
    standing: dict[str, tuple[float, float, float]]

    def write(self, folder):
        (folder / "plan.svg").write_text(PLAN)
        (folder / "site.toml").write_text(self.toml, encoding="utf-8")
        return folder / "site.toml"


def anchor_tables(prefix, z_m, poses):
    return "".join(
        f'[[anchors]]\nid = "{prefix}{n}"\nposition_m = [{x}, {y}, {z_m}]\nyaw_deg = {yaw}\npitch_deg = -30\n'
        for n, (x, y, yaw) in enumerate(poses)
    )


#: One room. No coordinate starts at 0, the plan's red square is x 101-103, y -17 to -15, and a3 stays offline.
DEPOT = Setting(
    f"""
name = "depot"
area = {{ min_m = [100, -20, 0], max_m = [108, -14, 3], tag_height_m = [1.2, 1.2] }}
tags = {{ t1 = "Forklift <i>7</i>", t9 = "Spare trolley" }}
tracking = {{ stale_s = 2, gone_s = 5 }}
history = {{ sample_s = 0 }}
floor_plan = {{ image = "plan.svg" }}
zones = [{{ name = "{ZONE}", polygon_m = [[105, -20], [108, -20], [108, -17], [105, -17]] }}]
"""
    + anchor_tables("a", 2.6, [(100.2, -19.8, 45), (107.8, -19.8, 135), (107.8, -14.2, -135), (104, -14.2, -90)]),
    ["a0", "a1", "a2"],
    {"t1": (102, -16, 1.2), ODD_TAG: (106, -19, 1.2)},
)

_CLINIC_POSES = [(0.2, 0.2, 45), (11.8, 0.2, 135), (6, 7.8, -90)]
#: Two floors. The ground floor's anchors hang right under the slab, and only the first floor has a plan.
CLINIC = Setting(
    f"""
name = "clinic"
area = {{ min_m = [0, 0, 0], max_m = [12, 8, 6], tag_height_m = [1.2, 1.2] }}
floors = [{{ name = "Ground", level_m = 0 }}, {{ name = "First", level_m = 3, plan = {{ image = "plan.svg" }} }}]
walls = [
  {{ floor = "Ground", material = "concrete", line_m = [[1, 7.5], [2, 7.5]] }},
  {{ floor = "Ground", material = "concrete", line_m = [[3, 7.5], [4, 7.5]] }},
  {{ floor = "First", material = "glass", line_m = [[9, 7.5], [11, 7.5]] }},
]
stairs = [{{ floor = "Ground", line_m = [[6, 1], [6, 4]] }}]
zones = [
  {{ name = "Bay 1", floor = "Ground", polygon_m = [[0, 0], [4, 0], [4, 7], [0, 7]] }},
  {{ name = "Bay 10", floor = "Ground", polygon_m = [[8, 0], [12, 0], [12, 7], [8, 7]] }},
  {{ name = "Theatre", floor = "First", polygon_m = [[8, 0], [12, 0], [12, 7], [8, 7]] }},
]
tags = {{ b2 = "Bed 2", b21 = "Bed 21", b3 = "A Bed 2 rail", long = "{LONG_NAME}" }}
tracking = {{ stale_s = 2, gone_s = 4 }}
history = {{ sample_s = 0 }}
"""
    + anchor_tables("g", 2.98, _CLINIC_POSES)
    + anchor_tables("f", 5.6, _CLINIC_POSES),
    ["g0", "g1", "g2", "f0", "f1", "f2"],
    {"b21": (2, 3, 1.2), "tag10": (10, 3, 1.2), "b3": (10, 5, 4.2)},
)


class RunningSite:
    """Each tag in `places` is reported five times a second, by the anchors of its floor.

    A tag in `faint` is heard by one anchor alone, which gives its range and level: too little for a position.
    """

    def __init__(self, lab, setting):
        self.lab, self.places, self.faint, self.with_truth = lab, dict(setting.standing), {}, False
        self.site_file = setting.write(lab.folder)
        self.site, self.anchors = load_site(self.site_file), setting.anchors
        self.broker = start_broker(lab)
        others = [part for name in self.anchors[1:] for part in ("--id", name)]
        lab.anchor(self.site_file, self.anchors[0], *others, "--truth")
        self.server = lab.serve(self.site_file, "--admin-token", ADMIN_TOKEN)
        self.url, self.stop = self.server.url, threading.Event()
        self.reporter = threading.Thread(target=self._report, args=[lab.client()])
        self.reporter.start()

    def get(self, path):
        return get_json(f"{self.url}/api/v1/{path}")

    def move(self, tag, place_m):
        """Put a tag somewhere, and wait until the server has it there."""
        self.places[tag] = place_m
        wait_for(lambda: math.dist([self.get(f"tags/{tag}")[key] for key in ("x_m", "y_m", "z_m")], place_m) < 0.3)

    @contextmanager
    def visited_by(self, *, traceless=False, **places):
        """Have more tags for a while. Afterwards they are lost or, which is quicker, deleted without a trace."""
        self.places |= places
        try:
            wait_for(lambda: places.keys() <= self._present())
            yield
        finally:
            for tag in places:
                self.places.pop(tag, None)
        while traceless and (left := places.keys() & self._present()):
            self.delete(left.pop())
        wait_for(lambda: not places.keys() & self._present())

    def delete(self, tag):
        url, admin = f"{self.url}/api/v1/tags/{quote(tag, safe='')}/history", {"Authorization": f"Bearer {ADMIN_TOKEN}"}
        httpx.delete(url, headers=admin, trust_env=False).raise_for_status()

    def describe(self, tag, **edit):
        url, admin = f"{self.url}/api/v1/assets/{tag}", {"Authorization": f"Bearer {ADMIN_TOKEN}"}
        httpx.patch(url, json=edit, headers=admin, trust_env=False).raise_for_status()

    def _present(self):
        return {tag["tag"] for tag in self.get("tags")["tags"]}

    def _report(self, client):
        for sequence in count():
            places, faint = self.places.copy(), self.faint.copy()
            for name in self.anchors:
                rows = [self._angles(tag, place, name) for tag, place in places.items() if self._hears(name, place)]
                rows += [{"tag": tag, "range_m": 4, "rssi_dbm": -81} for tag, by in faint.items() if by == name]
                rows = [row | {"sequence": sequence, "time_s": time.time(), "anchor": name} for row in rows]
                if rows:
                    client.publish(f"crossfix/{self.site.name}/report/{name}", json.dumps(rows))
            if self.stop.wait(0.2):
                return

    def _hears(self, name, place_m):
        return 0 < self.site.positions_m[self.site.index_of(name), 2] - place_m[2] < 3

    def _angles(self, tag, place_m, name):
        anchor = self.site.index_of(name)
        x, y, z = self.site.rotations[anchor].T @ (place_m - self.site.positions_m[anchor])
        row = {"tag": tag}
        row["azimuth_deg"], row["elevation_deg"] = np.degrees(np.arctan2([y, z], [x, math.hypot(x, y)])).tolist()
        truth = {"true_x_m": place_m[0] + 0.9, "true_y_m": place_m[1] - 1.2, "true_z_m": place_m[2]}
        return row | truth if self.with_truth else row


def start_broker(lab):
    return lab.spawn("broker", [sys.executable, "-m", "crossfix.ops.embedded_broker", lab.port])


@contextmanager
def running(setting, folder):
    lab = Lab(folder)
    try:
        site = RunningSite(lab, setting)
        try:
            wait_for(lambda: site.get("tags")["total"] == len(setting.standing))
            yield site
        finally:
            site.stop.set()
            site.reporter.join()
    finally:
        lab.close()
