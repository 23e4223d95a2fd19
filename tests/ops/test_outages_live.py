"""PostgreSQL crashes and a webhook's receiver is killed, while two workers follow tags from zone to zone."""

import json
import sys
from collections import Counter
from itertools import count

import httpx
import sqlalchemy as sa

from tests.live import free_port, get_json, needs_mosquitto, wait_for

SITE = """
name = "yard"
area = { min_m = [0, 0, 0], max_m = [8, 6, 3], tag_height_m = [1, 1] }
anchors = [{ id = "a", position_m = [0, 3, 1] }]
zones = [{ name = "far", polygon_m = [[4, 0], [8, 0], [8, 6], [4, 6]] }]
joining = { partitions = 2, spread_s = 0.02 }
tracking = { gone_s = 600 }
history = { sample_s = 0 }
alerts = [{ name = "Keep out", when = "enters", zone = "far" }, { name = "-", when = "anchor", enabled = false }]
"""
OUTPUTS = '[[webhooks]]\nurl = "http://127.0.0.1:{}"\nsecret = "whsec_AAECAwQFBgcICQoLDA0ODxAREhMUFRYX"'
#: It prints each message, and kills itself between reading and answering the one whose number it is given.
RECEIVER = """
import http.server, itertools, os, sys
numbers = itertools.count(1)
class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    def do_POST(self):
        print(self.headers["webhook-id"], self.rfile.read(int(self.headers["content-length"])).decode(), flush=True)
        if next(numbers) == int(sys.argv[2]):
            os.kill(os.getpid(), 9)
        self.send_response_only(204)
        self.end_headers()
http.server.HTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
"""
TAGS = 100


@needs_mosquitto
def test_nothing_is_lost_or_doubled(lab, postgres, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    url, port, packets = postgres.new_database(), free_port(), count()
    (site_file := lab.folder / "site.toml").write_text(SITE)
    (lab.folder / "outputs.toml").write_text(OUTPUTS.format(port))
    lab.mosquitto()
    client = lab.client("crossfix/yard/positions", "crossfix/yard/events")
    receiver = lab.spawn("receiver", [sys.executable, "-c", RECEIVER, port, 5])
    lab.anchor(site_file, "a")
    options = ["--history", url, "--outputs", "outputs.toml", "--partitions"]
    workers = [lab.serve(site_file, *options, number, name=f"server{number}") for number in (0, 1)]

    def ready():
        return [httpx.get(f"{worker.url}/readyz").status_code == 200 for worker in workers]

    def send_until(condition, range_m):
        """Half of the tags stay near the anchor, and the others are at the given range."""

        def send():
            row = {"sequence": next(packets), "azimuth_deg": 0}
            rows = [row | {"tag": f"t{tag}", "range_m": range_m if tag % 2 else 2} for tag in range(TAGS)]
            client.publish("crossfix/yard/report/a", json.dumps(rows))
            return condition()

        wait_for(send)

    def move(range_m):
        def arrived():
            latest = {row["tag"]: row["zones"] for row in client.rows[-10 * TAGS :] if "raw" in row}
            return len(latest) == TAGS and sum(map(len, latest.values())) == (range_m > 4) * TAGS // 2

        send_until(arrived, range_m)

    wait_for(lambda: all(get_json(f"{worker.url}/readyz") for worker in workers))
    move(6)
    postgres.stop()
    try:
        send_until(lambda: not any(ready()), 6)
        move(2)
        receiver.wait(60)
        lab.spawn("receiver", [sys.executable, "-c", RECEIVER, port, 0])
        move(6)
    finally:
        postgres.start()
    send_until(lambda: all(ready()), 6)

    def hooks():
        return [line.split(" ", 1) for line in lab.log("receiver").splitlines(keepends=True) if line.endswith("}\n")]

    def delivered():
        return [json.loads(body) for body in dict(hooks()).values()]

    moves = {"zone.entered": TAGS, "zone.exited": TAGS // 2, "alert.raised": TAGS, "alert.cleared": TAGS // 2}
    wait_for(lambda: Counter(message["type"] for message in delivered()) == moves)
    assert len(hooks()) == len(delivered()) + 1 and hooks()[4] == hooks()[5]
    ids = [event["id"] for event in get_json(f"{workers[1].url}/api/v1/events")["events"]]
    assert [message["data"]["id"] for message in delivered() if message["type"].startswith("zone")] == ids
    wait_for(lambda: sorted(row["id"] for row in client.rows if "type" in row) == ids)
    visits = get_json(f"{workers[0].url}/api/v1/visits")["visits"]
    assert Counter(visit["end_s"] is None for visit in visits) == {True: TAGS // 2, False: TAGS // 2}

    for worker in workers:
        worker.terminate()
    assert [worker.wait(30) for worker in workers] == [0, 0]
    with sa.create_engine(url.replace(":", "+psycopg:", 1), poolclass=sa.NullPool).connect() as connection:
        stored = Counter(map(tuple, connection.execute(sa.text("SELECT tag, sequence FROM crossfix_positions"))))
    assert stored.keys() >= {(row["tag"], row["sequence"]) for row in client.rows if "raw" in row}
    assert max(stored.values()) == 1
    assert "Traceback" not in lab.log("server0") + lab.log("server1")
    postgres.drop_database(url)
