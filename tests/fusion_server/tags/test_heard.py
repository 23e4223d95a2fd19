import numpy as np
import pytest

from crossfix.cli.options import DEMO_FOLDER
from crossfix.fusion_server.api.access import Access
from crossfix.locating.engines import open_engine
from crossfix.shared.reports import Reports
from crossfix.shared.site import load_site
from tests.bus import Bus
from tests.fusion_server.api.test_api import serving
from tests.helpers import plane_waves


def one_range(site, tag, anchor=0, sequence=0, rssi_dbm=-70):
    """A packet that fixes nothing."""
    return Reports.build(site, 1, tag=tag, anchor=anchor, sequence=sequence, range_m=3, rssi_dbm=rssi_dbm)


def test_a_tag_with_no_fix_is_known_to_be_heard_until_it_is_located_deleted_or_gone(room, tmp_path):
    with serving(room, tmp_path, Access()) as api:
        bus, site = api.bus, api.bus.site

        def unlocated():
            return {
                tag["tag"]: [(each["anchor"], each["rssi_dbm"]) for each in tag["heard"]]
                for tag in api.get("/heard").json()["tags"]
            }

        for tag in ("pump", "cart", "deleted", "silent"):
            bus.hear(one_range(site, tag, 0, 10, -80.5))
        bus.wait(1)
        bus.hear(one_range(site, "pump", 2, 11, -61))
        bus.server.stores.request_deletion("deleted")
        bus.wait(1)
        assert unlocated() == {"pump": [("a3", -61), ("a1", -80.5)], "silent": [("a1", -80.5)]}
        assert (api.get("/tags").json()["total"], "is heard" in api.get("/tags/pump").json()["detail"]) == (3, True)
        assert {each["anchor"] for each in api.get("/tags/bed/heard").json()["heard"][:2]} == {"a2", "a3"}

        bus.wait(6, 0.5)
        bus.hear(plane_waves(site, [[2, 3, 1.2]], tag="pump", first_sequence=12))
        bus.hear(one_range(site, "cart", 1, 11, np.nan))
        bus.wait(1)
        assert unlocated() == {"cart": [("a2", None)], "silent": [("a1", -80.5)]}
        bus.wait(31, 1)
        assert (unlocated(), api.get("/tags/silent/heard").status_code) == ({}, 404)


@pytest.mark.parametrize(
    ("tracking", "kept"), [({"max_tags": 2}, ["t8", "t9", "cart"]), ({"only_listed": True}, ["cart"])]
)
def test_unlocated_tags_are_limited_as_located_ones_are(room, tracking, kept):
    site = room.changed(tracking=tracking, tags={"cart": "Cart"})
    bus = Bus(site, open_engine(site))
    for tag in (*(f"t{number}" for number in range(10)), "cart"):
        bus.hear(one_range(site, tag))
        bus.wait(0.5, 0.25)
    assert list(bus.server.heard.by_tag) == kept


def test_latents_tell_who_heard():
    site = load_site(DEMO_FOLDER / "site.toml")
    engine = open_engine(site, DEMO_FOLDER / "bundle")
    engine.layout = engine.layout.model_copy(update={"min_anchors": 2})
    bus, reports = Bus(site, engine), plane_waves(site, [[2, 3, 1.1]])
    bus.hear(reports[reports.anchor == 2])
    bus.wait(1)
    assert list(bus.server.heard.by_tag["t1"]) == [site.anchor_ids[2]]
