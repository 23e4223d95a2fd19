"""Alerts over REST and on the stream."""

import json
import threading
from types import SimpleNamespace

import httpx
import pytest

from crossfix.fusion_server.api.access import Access
from crossfix.fusion_server.api.app import create_app
from crossfix.fusion_server.api.connections import HttpServer
from crossfix.fusion_server.server import listen
from crossfix.shared.transport.telemetry import Telemetry, telemetry_messages
from tests.fusion_server.alerts.stage import Stage

READER, ADMIN = ({"Authorization": f"Bearer {token}"} for token in ("reading-token", "admin-token"))


@pytest.fixture
def api(room):
    """A server with no history, in which p1 has entered the west and left again, and p2 and the bed are still there."""
    stage = Stage(room, {"name": "in", "when": "enters", "zone": "west"})
    for places in ({"p1": "west"}, {"p1": "east", "p2": "west"}, {"bed": "west"}):
        stage.wait(1, **places)
    stop, listener = threading.Event(), listen("127.0.0.1", 0)
    access = Access(token="reading-token", admin_token="admin-token")
    server = HttpServer(create_app(stage.view, SimpleNamespace(answering=True), access, stop))

    def turn_clock():
        while not stop.wait(0.01):
            stage.wait(0.5)

    threads = [threading.Thread(target=server.run, args=([listener],)), threading.Thread(target=turn_clock)]
    for thread in threads:
        thread.start()
    root = f"http://127.0.0.1:{listener.getsockname()[1]}/api/v1"
    with httpx.Client(base_url=root, headers=READER, timeout=30, trust_env=False) as client:
        client.stage = stage
        yield client
    stop.set()
    server.should_exit = True
    for thread in threads:
        thread.join()


def tags(api, **query):
    return [alert["tag"] for alert in api.get("alerts", params=query).json()["alerts"]]


def test_filters_and_pages(api):
    assert tags(api) == tags(api, zone="west", rule="in", type="enters") == ["bed", "p2", "p1"]
    assert (tags(api, state="open"), tags(api, state="cleared")) == (["bed", "p2"], ["p1"])
    assert (tags(api, tag="p2"), tags(api, zone="east"), tags(api, anchor="a1")) == (["p2"], [], [])
    assert tags(api, start=api.stage.epoch_s + 1, end=api.stage.epoch_s + 2) == ["p2"]
    assert tags(api, before=api.get("alerts?limit=2").json()["next"]) == ["p1"]
    assert api.get("alerts?limit=3").json()["next"] is None
    assert [api.get(path).status_code for path in ("alerts?state=waiting", "alerts/7")] == [422, 404]


def test_only_the_admin_acknowledges_and_clears(api):
    path = f"alerts/{api.get('alerts?tag=bed').json()['alerts'][0]['id']}"
    assert [api.post(to).status_code for to in (f"{path}/acknowledge", f"{path}/clear", "admin")] == [403] * 3
    assert api.post("admin", headers=ADMIN).status_code == 204
    acknowledged = api.post(f"{path}/acknowledge", headers=ADMIN).json()
    assert (acknowledged["state"], tags(api, state="acknowledged")) == ("acknowledged", ["bed"])
    assert api.post(f"{path}/acknowledge", headers=ADMIN).json() == api.get(path).json() == acknowledged
    assert api.post(f"{path}/clear", headers=ADMIN).json()["state"] == "cleared"
    assert [alert["state"] for alert in api.stage.sent[-2:]] == ["acknowledged", "cleared"]
    assert api.post("alerts/7/clear", headers=ADMIN).status_code == 404


def test_the_stream_tells_of_presses_and_telemetry(api):
    with api.stream("GET", "stream?tag=p2") as response:
        lines = response.iter_lines()
        next(lines)
        said = [Telemetry(tag=tag, button="press", battery_v=3) for tag in ("p1", "p2")]
        api.stage.node.telemetry.inbox.step(telemetry_messages(api.stage.node.topics, "gateway", said), 0)
        events = {}
        while not {"event: press", "event: telemetry"} <= events.keys():
            if (line := next(lines)).startswith("event"):
                events[line] = json.loads(next(lines).removeprefix("data: "))
    assert (events["event: press"]["name"], [row["tag"] for row in events["event: telemetry"]]) == ("Pump 2", ["p2"])


def test_the_stream_tells_of_the_alerts_that_its_filter_admits(api):
    with api.stream("GET", "stream?positions=false&tag=p2") as response:
        lines = response.iter_lines()
        next(lines)
        api.stage.places |= {"bed": "east", "p2": "east"}
        assert "event: alert" in lines
        alert = json.loads(next(lines).removeprefix("data: "))
    assert (alert["tag"], alert["state"]) == ("p2", "cleared")
