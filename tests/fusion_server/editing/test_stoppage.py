import pytest

from crossfix.fusion_server.editing.stoppage import stoppage
from crossfix.shared.site import Site


def site(ground="abc", first="xyz", name="First", **keys):
    anchors = [
        {"id": each, "position_m": [n, 1, z_m], **keys}
        for ids, z_m in ((ground, 2.5), (first, 5.5))
        for n, each in enumerate(ids)
    ]
    floors = [{"name": "Ground", "level_m": 0}, {"name": name, "level_m": 3}]
    area = {"min_m": [0, 0, 0], "max_m": [8, 6, 6], "tag_height_m": [1, 1]}
    return Site.model_validate({"name": "lab", "area": area, "floors": floors, "anchors": anchors})


@pytest.mark.parametrize(
    ("after", "connected", "said"),
    [
        (site(surveyed=False), None, "On Ground, the anchors in use go from 3 to 0. On First, the"),
        (site(first="x"), None, "On First, the anchors in use go from 3 to 1. That"),
        (site(first="xy", measures=["range"]), None, "On First, the anchors in use go from 3 to 2. That"),
        (site(ground="def"), "abcxyz", "On Ground, the anchors in use go from 3 to 0. That"),
    ],
)
def test_a_floor_that_is_left_with_too_few_anchors_is_named(after, connected, said):
    assert stoppage(site(), after, connected).startswith(said)


@pytest.mark.parametrize(
    ("after", "connected"),
    [
        (site(first="xy"), "abcxyz"),
        (site(first="x", measures=["level"]), None),
        (site(ground="def"), "abcdefxyz"),
        (site(first="uvw", name="Upstairs"), None),
        (site(first=""), "abc"),
    ],
)
def test_a_change_that_stops_nothing_passes(after, connected):
    assert stoppage(site(), after, connected) is None
