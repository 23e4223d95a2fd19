"""Locations pushed to a stand-in for an omlox hub."""

import time
from contextlib import ExitStack, closing

import pytest

from crossfix.fusion_server.outputs.integrations import start_outputs
from crossfix.fusion_server.outputs.omlox import location_of, provider_id
from crossfix.fusion_server.outputs.settings import Omlox, OutputSettings, load_outputs
from crossfix.shared.errors import InputError
from crossfix.shared.site.building import Building, Floor
from tests.fusion_server.alerts.stage import Stage
from tests.live import wait_for

ZONE_ID = "6f1c2b1e-0000-4000-8000-000000000001"
HUB = Omlox(url="http://hub.example/v2", zone_id=ZONE_ID)
POSITION = {"tag": "00AA11BB22CC", "name": "Cart", "time_s": 1772359200.12, "zones": ["dock"], "floor": "First"}
POSITION |= {"x_m": 2.0, "y_m": 3.73, "z_m": 4.0, "radius95_m": 0.4, "vx_m_s": 0.3, "vy_m_s": -0.4}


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
    assert location_of(POSITION, site.building, HUB, ["bed"]) == {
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
        "trackables": ["bed"],
    }


@pytest.mark.parametrize(
    ("levels_m", "ground_level_m", "numbers"),
    [
        ([-6, -3, 0, 3], 0, [-2, -1, 0, 1]),
        ([-3.5, -0.4, 2.8], 0, [-1, 0, 1]),
        ([-6, -3], 0, [-2, -1]),
        ([112, 115], 0, [0, 1]),
        ([0, 3, 6], 3, [-1, 0, 1]),
    ],
)
def test_the_ground_floor_is_0_and_basements_are_negative(room, levels_m, ground_level_m, numbers):
    area = room.area.model_copy(update={"min_m": (0, 0, levels_m[0]), "max_m": (8, 6, levels_m[-1] + 3)})
    building = Building(area, [Floor(name=str(level_m), level_m=level_m) for level_m in levels_m], [], {})
    hub = HUB.model_copy(update={"ground_level_m": ground_level_m})
    found = [location_of(POSITION | {"floor": str(m), "z_m": m + 1}, building, hub, []) for m in levels_m]
    assert [(each["floor"], each["position"]["coordinates"][2]) for each in found] == [(n, 1) for n in numbers]


@pytest.fixture
def sending(room, receiver, tmp_path):
    """A hub, and a function that starts an output to it with more settings. `move` then gives a tag a new position."""
    hub, stage = receiver(), Stage(room)
    hub.move = lambda: stage.wait(0.5, p1="west")

    def start(lines=""):
        text = f'[omlox]\nurl = "{hub.url}/v2"\nzone_id = "{ZONE_ID}"\ninterval_s = 0.1\n{lines}'
        (tmp_path / "outputs.toml").write_text(text)
        (output,) = start_outputs(load_outputs(tmp_path / "outputs.toml"), stage.view, None)
        return stack.enter_context(closing(output))

    with ExitStack() as stack:
        yield hub, start


def next_location(hub):
    before = len(hub.accepted)
    hub.move()
    return wait_for(lambda: hub.accepted[before:])[0][0]


BED = {"id": "6f1c2b1e-0000-4000-8000-00000000000b", "type": "virtual", "location_providers": ["p1", "p2"]}
MADE_UP = "003529bf-5145-5242-ad2d-c46139a48428"


@pytest.mark.parametrize(
    ("pages", "trackables"),
    [
        ({"/v2/trackables": (200, [BED, {"id": "other", "type": "virtual"}])}, [BED["id"]]),
        ({"/v2/trackables": (200, [BED["id"]]), "/v2/trackables/summary": (200, [BED])}, [BED["id"]]),
        ({"/v2/trackables": (200, [])}, [MADE_UP]),
        ({}, [MADE_UP]),
        ({"/v2/trackables": (403, [])}, None),
    ],
)
def test_a_location_names_the_hubs_trackables_and_hides_none_behind_a_made_up_one(sending, pages, trackables):
    hub, start = sending
    hub.pages = pages
    start()
    assert next_location(hub).get("trackables") == trackables


def test_a_token_file_is_read_again(sending, tmp_path):
    hub, start = sending
    output = start('token_file = "token"')
    hub.move()
    wait_for(lambda: "cannot read its token_file" in str(output.problems()))
    for hub.token in ("first", "second"):
        (tmp_path / "token").write_text(hub.token + "\n")
        assert next_location(hub)["trackables"] == [MADE_UP]
    wait_for(lambda: not any(output.problems().values()))


def test_oauth_tokens_are_renewed_when_refused_and_before_they_expire(sending, receiver, caplog):
    (hub, start), service = sending, receiver()
    service.status = 401
    client = f'token_url = "{service.url}/token"\nclient_id = "rtls"\nclient_secret = "SESAME:+"\nscope = "hub write"'
    output = start(f"[omlox.oauth]\n{client}")
    hub.move()
    wait_for(lambda: "it answers 401" in str(output.problems()))
    assert not hub.requests
    request = service.requests[0]
    assert request.body == b"grant_type=client_credentials&scope=hub+write"
    assert request.headers["authorization"] == "Basic cnRsczpTRVNBTUUlM0ElMkI="  # rtls:SESAME%3A%2B

    def grant(token, life_s):
        hub.token, service.pages["/token"] = token, (200, {"access_token": token, "expires_in": life_s})

    grant("long", 3600)
    next_location(hub)
    fetched = len(service.requests)
    next_location(hub)
    assert len(service.requests) == fetched
    grant("short", 0.2)
    next_location(hub)
    time.sleep(0.3)
    grant("third", 3600)
    before = len(hub.requests)
    next_location(hub)
    assert {request.status for request in hub.requests[before:]} == {204}
    assert "SESAME" not in caplog.text


def test_a_hub_has_one_kind_of_token(sending):
    with pytest.raises(InputError, match="only one of token, token_file and oauth"):
        sending[1]('token = "a"\ntoken_file = "b"')


def test_a_hub_that_was_away_gets_only_the_latest_and_each_only_once(room, receiver):
    hub, stage = receiver(), Stage(room)
    hub.status = 503
    settings = OutputSettings(omlox={"url": hub.url + "/v2/", "zone_id": ZONE_ID, "token": "t0ken", "interval_s": 0.1})
    (output,) = start_outputs(settings, stage.view, None)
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
    assert start_outputs(settings, Stage(room, partitions=[1]).view, None) == []
