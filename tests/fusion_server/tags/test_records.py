from types import SimpleNamespace

import numpy as np

from crossfix.fusion_server.tags.records import event_at, positions_of


def test_the_track_and_the_raw_fix_each_have_their_own_floor_and_inside(room):
    site = room.changed(
        area={"min_m": [0, 0, 0], "max_m": [8, 6, 6], "tag_height_m": [1.2, 1.2]},
        floors=[{"name": "ground", "level_m": 0}, {"name": "first", "level_m": 3}],
    )
    ones = np.ones(2, int)
    fixes = SimpleNamespace(
        tag=np.array(["a", "b"], object),
        position_m=np.array([[2, 3, 4.2], [7.9, 3, 1.2]]),
        **dict.fromkeys(("sequence", "time_s", "anchors", "radius95_m"), ones),
        answered=ones > 0,
    )
    tracks = SimpleNamespace(
        position_m=np.array([[2, 3, 1.2], [9, 3, 1.2]]),
        radius95_m=ones,
        velocity_m_s=np.zeros((2, 2)),
        shared_id=ones < 0,
    )
    first, second = positions_of(site.building, fixes, tracks, [(), ()], {})
    records = [first, first["raw"], second, second["raw"], event_at(second, "exit", "dock", 1)]
    assert [(record["floor"], record["inside"]) for record in records] == [
        ("ground", True),
        ("first", True),
        ("ground", False),
        ("ground", True),
        ("ground", False),
    ]
