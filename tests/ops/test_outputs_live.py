"""Alerts, webhooks and Home Assistant with real processes, two workers, and the generated ACL."""

import json
import time
from itertools import islice

import httpx

from crossfix.ops.deployment.credentials import write_credentials
from crossfix.shared.site import load_site
from tests.fusion_server.outputs.receiver import Receiver
from tests.live import get_json, needs_mosquitto, wait_for

SITE = """
name = "yard"
area = { min_m = [0, 0, 0], max_m = [8, 6, 3], tag_height_m = [1, 1] }
anchors = [{ id = "a", position_m = [0, 3, 1] }]
zones = [{ name = "far", polygon_m = [[4, 0], [8, 0], [8, 6], [4, 6]] }]
tags = { cart = "Cart" }
joining = { partitions = 2 }
tracking = { gone_s = 600 }
alerts = [
  { name = "Keep out", when = "enters", zone = "far" },
  { name = "-", when = "anchor", enabled = false },
  { name = "Button pressed", when = "press", enabled = false },
]
"""
SECRET = "whsec_AAECAwQFBgcICQoLDA0ODxAREhMUFRYX"
TAGS = ["cart", "bed", "t1", "t4"]  # Of both partitions.


@needs_mosquitto
def test_nothing_is_lost_or_doubled_when_the_sending_worker_is_killed(lab, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    (site_file := lab.folder / "site.toml").write_text(SITE)
    write_credentials(load_site(site_file), secrets := lab.folder / "secrets")
    lab.mosquitto(f"password_file {secrets}/broker/passwords\nacl_file {secrets}/broker/acl")

    def log_in(user, password_file, *topics):
        return lab.client(*topics, login=(user, (secrets / password_file).read_text().strip()))

    def serve(partition):
        lab.broker_url = f"mqtt://server@127.0.0.1:{lab.port}?password_file={secrets}/server/server-password"
        options = ["--history", "h.db", "--outputs", "outputs.toml", "--admin-token", "admin-token"]
        return lab.serve(site_file, *options, "--partitions", partition, name=f"server{partition}")

    reader = log_in("reader", "broker/reader-password", "#")
    feeder = log_in("operator", "server/operator-password")

    def open_alerts():
        rows = [
            {"tag": tag, "sequence": int(time.time() * 20) % 65_536, "range_m": 6, "azimuth_deg": 0} for tag in TAGS
        ]
        feeder.publish("crossfix/yard/report/a", json.dumps(rows))
        return get_json(f"{second.url}/api/v1/alerts?state=open")["alerts"]

    with Receiver() as receiver:
        receiver.status = 503
        outputs = f'home_assistant = {{}}\n[[webhooks]]\nurl = "{receiver.url}"\nsecret = "{SECRET}"'
        (lab.folder / "outputs.toml").write_text(outputs)
        lab.broker_url = f"mqtt://anchor-a@127.0.0.1:{lab.port}?password_file={secrets}/anchors/anchor-a"
        lab.anchor(site_file, "a")
        first, second = serve(0), serve(1)
        wait_for(lambda: get_json(f"{first.url}/readyz") and get_json(f"{second.url}/readyz"))
        wait_for(lambda: len(open_alerts()) == len(TAGS))
        wait_for(lambda: ("crossfix/yard/home-assistant/cart/state", b"home") in reader.received)
        assert {"homeassistant/device_tracker/crossfix_yard/cart/config", "crossfix/yard/alerts"} <= {
            *dict(reader.received)
        }
        for server in (first, second):  # Each asks the other, and streams its positions.
            assert all(get_json(f"{server.url}/api/v1/tags/{tag}")["raw"] for tag in TAGS)
            with httpx.stream("GET", f"{server.url}/api/v1/stream", timeout=30) as stream:
                open_alerts()
                unseen = set(TAGS)
                for line in islice(stream.iter_lines(), 100):
                    if not (unseen := {tag for tag in unseen if f'"{tag}"' not in line}):
                        break
                    open_alerts()
                assert not unseen
        for gateway in "abc":
            presses = [{"tag": tag, "button": "press", "packet": 1} for tag in TAGS]
            feeder.publish(f"crossfix/yard/telemetry/{gateway}", json.dumps(presses), qos=1)
        wait_for(lambda: len(get_json(f"{second.url}/api/v1/presses")["presses"]) == len(TAGS))
        wait_for(lambda: "crossfix/yard/home-assistant/cart/button" in dict(reader.received))
        pressed = [row for topic, rows in reader.received if topic.endswith("/presses") for row in json.loads(rows)]
        assert sorted((row["tag"], row["zones"]) for row in pressed) == [(tag, ["far"]) for tag in sorted(TAGS)]
        time.sleep(1)  # For the history to hold the alerts.
        first.kill()
        first.wait()
        wait_for(lambda: ("crossfix/yard/home-assistant/status", b"offline") in reader.received)

        receiver.status = 204
        first = serve(0)
        wait_for(lambda: open_alerts() and get_json(f"{first.url}/readyz") and len(receiver.accepted) >= 8)
        url = f"{second.url}/api/v1/alerts/{open_alerts()[0]['id']}/acknowledge"
        httpx.post(url, headers={"Authorization": "Bearer admin-token"}).raise_for_status()
        wait_for(lambda: receiver.accepted[-1]["type"] == "alert.acknowledged")
        sent = sorted((message["type"], message["data"]["tag"]) for message in receiver.accepted[:-1])
        assert sent == sorted((kind, tag) for kind in ("zone.entered", "alert.raised") for tag in TAGS)
        assert len(open_alerts()) == len(TAGS)
    assert SECRET not in lab.log("server0") + json.dumps(get_json(f"{first.url}/api/v1/site"))
