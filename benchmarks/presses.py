"""How long a press takes to become an alert, through a real broker and real servers. It needs Mosquitto.

python -m benchmarks.presses [--presses 30]

Ten gateways pass on each press. Two workers share the site, and the tags are those of the one that does not judge. The
load is a walk from our simulator, played by many tags.
"""

import json
import queue
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import typer

from crossfix.files.recording import write_recording
from crossfix.shared.site import load_site
from crossfix.shared.transport.topics import partition_of
from crossfix.simulator.scene import Scene
from tests.helpers import ROOM_TOML
from tests.live import Lab, get_json, wait_for

GATEWAYS = 10
ZONE = '\n[[zones]]\nname = "room"\npolygon_m = [[0, 0], [8, 0], [8, 6], [0, 6]]\n'


def located_by_second(url: str) -> list[str]:
    """Return the tags that the second worker has located."""
    tags = np.array([each["tag"] for each in get_json(f"{url}/api/v1/tags")["tags"]], object)
    return list(tags[partition_of(tags, 2) == 1])


def measure(folder: Path, tags: int, presses: int) -> str:
    """Run a site with some tags at 10 Hz, and return a row of the table."""
    (site_file := folder / "site.toml").write_text(ROOM_TOML + ZONE + "[joining]\npartitions = 2\n")
    site, lab = load_site(site_file), Lab(folder)
    write_recording(site, folder / "walk.parquet", [Scene(site, "walk", 4, 10, 0).reports(range(100))])
    try:
        lab.mosquitto()
        servers = [lab.serve(site_file, "--history", "h.db", "--partitions", n, name=f"server{n}") for n in (0, 1)]
        load = ["--source", "load", "--replay", "walk.parquet", "--tags", tags, "--rate-hz", 10]
        lab.anchor(site_file, site.anchor_ids[0], *(f"--id={name}" for name in site.anchor_ids[1:]), *load)
        theirs = wait_for(lambda: located_by_second(servers[0].url))
        time.sleep(3)
        client, heard = lab.client("crossfix/room/alerts", "crossfix/room/status/server"), queue.Queue[Any]()
        limits_hz = []

        def on_message(_client: object, _data: object, message: Any) -> None:
            if message.topic.endswith("server"):
                limits_hz.append(json.loads(message.payload).get("tag_limit_hz"))
            for alert in json.loads(message.payload) if message.topic.endswith("alerts") else ():
                if (alert["type"], alert["state"]) == ("press", "active"):
                    heard.put((time.monotonic(), alert))

        client.on_message, delays_ms, placed = on_message, [], 0
        for number in range(presses):
            press = json.dumps({"tag": theirs[number % len(theirs)], "button": "press", "packet": number})
            sent_s = time.monotonic()
            for gateway in range(GATEWAYS):
                client.publish(f"crossfix/room/telemetry/gateway-{gateway}", press, qos=1)
            came_s, alert = heard.get(timeout=20)
            delays_ms.append(1e3 * (came_s - sent_s))
            placed += alert["x_m"] is not None
            time.sleep(0.137)  # So that presses fall anywhere in the server's turns.
        shed = np.mean([limit is not None for limit in limits_hz])
        alerts = presses + heard.qsize()
        return f"| {tags} | {shed:.0%} | {alerts} | {placed} | {np.median(delays_ms):.0f} | {max(delays_ms):.0f} |"
    finally:
        lab.close()


def main(presses: int = 30) -> None:
    """Print a table."""
    print("| Tags at 10 Hz | Time in overload | Alerts | With a place | Median ms | Longest ms |\n" + "|---" * 6 + "|")
    for tags in (10, 1000):
        with TemporaryDirectory() as folder:
            print(measure(Path(folder), tags, presses), flush=True)


if __name__ == "__main__":
    typer.run(main)
