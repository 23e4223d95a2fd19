"""What alert rules and telemetry add to the server, and how fast webhooks go out.

python -m benchmarks.alerts [--tags 20000]

The positions are made up: each tag has one a second, and one in a hundred is in another zone than the last. For
proximity, 2,000 tags walk at 1 m/s in a hall of 100 x 50 m with 40 racks as walls, and have four positions a second.
"""

import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import typer

from crossfix.fusion_server.assembly import Server, assemble
from crossfix.fusion_server.assets.registry import Asset
from crossfix.fusion_server.fusing.node import SWEEP_S
from crossfix.fusion_server.outputs import News
from crossfix.fusion_server.outputs.settings import Webhook
from crossfix.fusion_server.outputs.webhooks import Webhooks
from crossfix.fusion_server.tags.records import event_at
from crossfix.locating.engines import open_engine
from crossfix.shared.site import Site
from crossfix.shared.transport.drops import Drops
from crossfix.shared.transport.status import Status
from crossfix.shared.transport.telemetry import Telemetry, telemetry_messages

ZONES, KINDS, SECONDS, EVENTS = 100, 10, 20, 2000
PROXIMITY_TAGS = 2000
PROXIMITY_RULES = {
    "200 forklifts within 2 m of 1,800 people": {"kind": "forklift", "other_kind": "person", "distance_m": 2},
    "Any tag within 1 m of any other": {"distance_m": 1},
}
PATTERNS = [
    {"when": "enters"},
    {"when": "leaves"},
    {"when": "stays", "for_s": 3600},
    {"when": "too_many", "limit": 25},
    {"when": "silent", "for_s": 600},
]


def server(rules: int, tags: int) -> Server:
    """Make a server with rules of every type, each for one kind of tag and one zone."""
    site = Site.model_validate(
        {
            "name": "bench",
            "area": {"min_m": [0, 0, 0], "max_m": [ZONES, 1, 3], "tag_height_m": [1, 1]},
            "anchors": [{"id": "a", "position_m": [0, 0, 2]}],
            "zones": [{"name": f"z{x}", "polygon_m": [[x, 0], [x + 1, 0], [x, 1]]} for x in range(ZONES)],
            "alerts": [
                {"name": f"r{n}", "zone": f"z{n % ZONES}", "kind": f"k{n % KINDS}", **PATTERNS[n % len(PATTERNS)]}
                for n in range(rules)
            ],
        }
    )
    assembled = assemble(site, open_engine(site), Drops())
    assembled.node.assets.update({f"t{tag}": Asset(kind=f"k{tag % KINDS}") for tag in range(tags)})
    return assembled


def position(tag: int, zone: int, utc_s: float) -> Any:
    """Make as much of a position as alerts and events need."""
    place = {"x_m": zone + 0.1, "y_m": 0.1, "floor": "", "inside": True, "zones": (f"z{zone}",)}
    return {"tag": f"t{tag}", "time_s": utc_s, **place}


def time_rules(rules: int, tags: int) -> tuple[float, float]:
    """Return the median processor time in microseconds for each fix, and in milliseconds for a second's sweep."""
    node, rng, start_s = server(rules, tags).node, np.random.default_rng(0), time.time() + 100
    zones, times_s = rng.integers(ZONES, size=tags), []
    for second in range(SECONDS):
        zones = np.where(rng.random(tags) < 0.01, rng.integers(ZONES, size=tags), zones)
        positions = [position(tag, zone, start_s + second) for tag, zone in enumerate(zones.tolist())]
        node.team.own.by_tag.update((each["tag"], each) for each in positions)
        node.anchors.update("a", Status(online=True, silent_s=0).model_dump_json().encode(), second)
        node.alerts.note_broker(second)
        started_s = time.process_time()
        node.alerts.follow(positions, start_s + second)
        followed_s = time.process_time()
        node.alerts.sweep(30, second, start_s + second)
        node.alerts.take()
        times_s.append((followed_s - started_s, time.process_time() - followed_s))
    follow_s, sweep_s = np.median(times_s, axis=0)
    return follow_s / tags * 1e6, sweep_s * 1e3


def proximity_share(rule: dict[str, Any], workers: int) -> tuple[float, int]:
    """Return the share of a core that one rule takes of the server that judges, and how many alerts it has open."""
    racks = [{"line_m": [[x, y], [x, y + 15]], "material": "metal"} for x in range(3, 100, 5) for y in (5, 30)]
    area = {"min_m": [0, 0, 0], "max_m": [100, 50, 3], "tag_height_m": [1, 1]}
    keys = {"area": area, "walls": racks, "joining": {"partitions": 64}, "alerts": [{"name": "r", **rule}]}
    site, clock_s = server(0, 0).node.site.changed(**keys), [time.time()]
    shares = [[0], range(1, 64)] if workers > 1 else [None]
    nodes = [assemble(site, open_engine(site), Drops(), None, own, lambda: clock_s[0]).node for own in shares]
    for node in nodes:
        node.assets.update({f"t{n}": Asset(kind="person" if n % 10 else "forklift") for n in range(PROXIMITY_TAGS)})
    judge, follower, rng = nodes[0], nodes[-1], np.random.default_rng(0)
    places_m, heading = rng.random((PROXIMITY_TAGS, 2)) * (100, 50), rng.normal(size=(PROXIMITY_TAGS, 2))
    steps_m, used_s = SWEEP_S * heading / np.hypot(*heading.T)[:, None], 0.0
    for step in range(sweeps := round(SECONDS / SWEEP_S)):
        places_m, now_s, clock_s[0] = (places_m + steps_m) % (100, 50), step * SWEEP_S, clock_s[0] + SWEEP_S
        fix: Any = {"sequence": 0, "z_m": 1.0, "radius95_m": 0.3, "anchors": 4, "vx_m_s": 1.0, "vy_m_s": 0.0}
        fix |= {"shared_id": False, "raw": None}
        moved = [position(n, 0, clock_s[0]) | fix | {"x_m": x, "y_m": y} for n, (x, y) in enumerate(places_m.tolist())]
        follower.team.own.by_tag.update((each["tag"], each) for each in moved)
        follower.team.follow(moved)
        messages = [Status(online=True, silent_s=0).message(judge.topics, "a")]
        messages += follower.step([*messages], now_s) if workers > 1 else []
        started_s = time.process_time()
        judge.alerts.follow(moved if workers == 1 else [], clock_s[0])
        judge.step(messages, now_s)
        used_s += time.process_time() - started_s
    return used_s / (sweeps * SWEEP_S), len(judge.alerts.book.holding)


def telemetry_per_s() -> float:
    """Have ten gateways each report 2,000 tags. Return the records that a second of processor time takes in."""
    node = server(0, 2000).node
    said = [Telemetry(tag=f"t{tag}", battery_percent=80, temperature_c=20, packet=1) for tag in range(2000)]
    parts = [said[start : start + 20] for start in range(0, len(said), 20)] * 10
    messages = [message for part in parts for message in telemetry_messages(node.topics, "gateway", part)]
    started_s = time.process_time()
    for start in range(0, len(messages), 100):
        node.telemetry.inbox.step(messages[start : start + 100], 0)
        node.step([], 0)
    return 10 * len(said) / (time.process_time() - started_s)


def webhooks_per_s() -> float:
    """Send events through an outbox on disk to a receiver in this process. Count the processor time of both."""
    taken = threading.Semaphore(0)

    class Receiver(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_POST(self) -> None:
            self.rfile.read(int(self.headers["content-length"]))
            self.send_response_only(204)
            self.end_headers()
            taken.release()

    with ThreadingHTTPServer(("127.0.0.1", 0), Receiver) as receiver, TemporaryDirectory() as folder:
        threading.Thread(target=receiver.serve_forever, daemon=True).start()
        hook = Webhook.model_validate(
            {"url": f"http://127.0.0.1:{receiver.server_port}", "secret": "whsec_" + "A" * 32}
        )
        node, view = server(0, 0)
        node.dispatch.outputs.clear()
        output, started_s = Webhooks([hook], view, Path(folder, "outbox")), time.process_time()
        events = [event_at(position(tag, 0, 0), "enter", "z0", time.time()) for tag in range(EVENTS)]
        node.dispatch.send(News(time.time(), events=events))
        for _ in range(EVENTS):
            taken.acquire()
        used_s = time.process_time() - started_s
        output.close()
        receiver.shutdown()
    return EVENTS / used_s


def main(tags: int = 20_000) -> None:
    """Print a table."""
    print("| Rules | For each fix | Once a second |\n|---|---|---|")
    for rules in (0, 10, 100, 1000):
        fix_us, sweep_ms = time_rules(rules, tags)
        print(f"| {rules} | {fix_us:.2f} µs | {sweep_ms:.1f} ms |")
    print("\n| Proximity | Share of a core | With another worker's tags | Open alerts |\n|---|---|---|---|")
    for name, rule in PROXIMITY_RULES.items():
        (alone, alerts), (shared, _) = (proximity_share({"when": "too_near", **rule}, workers) for workers in (1, 2))
        print(f"| {name} | {alone:.1%} | {shared:.1%} | {alerts} |")
    print(f"\nTelemetry: {telemetry_per_s():.0f} records for each second of processor time")
    print(f"Webhooks: {webhooks_per_s():.0f} for each second of processor time")


if __name__ == "__main__":
    typer.run(main)
