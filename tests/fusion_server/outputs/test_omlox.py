"""Locations pushed to a stand-in for an omlox hub."""

import pytest

from crossfix.fusion_server.outputs.integrations import start_outputs
from crossfix.fusion_server.outputs.omlox import location_of, provider_id
from crossfix.fusion_server.outputs.settings import OutputSettings
from tests.fusion_server.alerts.stage import Stage
from tests.live import wait_for

ZONE_ID = "6f1c2b1e-0000-4000-8000-000000000001"


@pytest.mark.parametrize(
    ("tag", "expected"),
    [
        ("00:aa:11:bb:22:cc", "00AA11FFFEBB22CC"),
        ("00AA11BB22CC", "00AA11FFFEBB22CC"),
        ("ble-pd-842E1431C72A", "842E14FFFE31C72A"),
        ("cart 7", "cart 7"),
    ],
)
def test_a_mac_address_becomes_an_eui64(tag, expected):
    assert provider_id(tag) == expected


def test_a_location_on_an_upper_floor(room):
    floors = [{"name": "Ground", "level_m": 0}, {"name": "First", "level_m": 3}]
    site = room.changed(floors=floors, area={**room.area.model_dump(), "max_m": [8, 6, 6]})
    position = {"tag": "00AA11BB22CC", "name": "Cart", "time_s": 1772359200.12, "zones": ["dock"], "floor": "First"}
    position |= {"x_m": 2.0, "y_m": 3.73, "z_m": 4.0, "radius95_m": 0.4, "vx_m_s": 0.3, "vy_m_s": -0.4}
    assert location_of(position, site.building, ZONE_ID) == {
        "position": {"type": "Point", "coordinates": [2.0, 3.73, 1.0]},
        "crs": "local",
        "source": ZONE_ID,
        "provider_type": "unknown",
        "provider_id": "00AA11FFFEBB22CC",
        "timestamp_generated": "2026-03-01T10:00:00.120Z",
        "accuracy": 0.4,
        "floor": 1,
        "elevation_ref": "floor",
        "speed": 0.5,
        "properties": {"tag": "00AA11BB22CC", "name": "Cart", "zones": ["dock"]},
    }


def test_a_hub_that_was_away_gets_only_the_latest_and_each_only_once(room, receiver):
    hub, stage = receiver(), Stage(room)
    hub.status = 503
    settings = OutputSettings(omlox={"url": hub.url + "/v2/", "zone_id": ZONE_ID, "token": "t0ken", "interval_s": 0.1})
    (output,) = start_outputs(settings, stage.node, None)
    try:
        stage.wait(1, p1="west", p2="west")
        wait_for(lambda: hub.requests)
        stage.wait(1, p1="east")
        refused = len(hub.requests)
        wait_for(lambda: len(hub.requests) > refused + 1)
        hub.status = 204
        wait_for(lambda: hub.accepted)
        stage.places = {"bed": "west"}
        stage.wait(0.5)
        wait_for(lambda: len(hub.accepted) == 2)
    finally:
        output.close()
    sent = [[(each["provider_id"], each["position"]["coordinates"][0]) for each in batch] for batch in hub.accepted]
    assert sent == [[("p1", 6), ("p2", 2)], [("bed", 2)]]
    last = hub.requests[-1]
    assert (last.method, last.path, last.headers["authorization"]) == ("PUT", "/v2/providers/locations", "Bearer t0ken")


def test_only_one_of_several_workers_sends(room):
    settings = OutputSettings(omlox={"url": "http://127.0.0.1/v2", "zone_id": ZONE_ID})
    assert start_outputs(settings, Stage(room, partitions=[1]).node, None) == []
