"""What a frame of the map costs, in headless Chromium with no GPU. It needs Mosquitto and Chromium.

python -m benchmarks.map_page [--tags 2000]
"""

import tempfile
import threading
import time
from pathlib import Path
from typing import Annotated

import numpy as np
import orjson
import typer
from paho.mqtt.client import Client
from playwright.sync_api import Page

from crossfix.fusion_server.tags.records import Position
from tests.browser import chromium
from tests.live import Lab, get_json, wait_for

SIZE_M = np.array([100, 60])
BATCHES_HZ = 10
SITE = 'name = "hall"\narea = { min_m = [0, 0, 0], max_m = [100, 60, 6], tag_height_m = [1, 1] }\n' + "".join(
    f'[[anchors]]\nid = "a{n}"\nposition_m = [{5 + n % 10 * 10}, {3 + n // 10 * 6}, 5]\npitch_deg = -90\n'
    for n in range(100)
)
FRAME_TIMES = """(seconds) => new Promise((resolve) => {
  const times = [];
  const note = (time) => {
    times.push(time);
    time - times[0] < seconds * 1000 ? requestAnimationFrame(note) : resolve(times);
  };
  requestAnimationFrame(note);
})"""


def walk(client: Client, tags: int, stop: threading.Event) -> None:
    """Publish each tag once a second, as a fusion worker would. They walk in circles of 4 m at 1 m/s."""
    random = np.random.default_rng(0)
    centres_m = random.uniform(4, SIZE_M - 4, (tags, 2))
    phases, radii_m = random.uniform(0, 2 * np.pi, tags), random.uniform(0.3, 1.2, tags).tolist()
    step = 0
    while not stop.wait(1 / BATCHES_HZ):
        step, time_s = step + 1, time.time()
        angles = phases + time_s / 4
        places_m = (centres_m + 4 * np.column_stack([np.cos(angles), np.sin(angles)])).round(4).tolist()
        batch = [
            position(f"tag{tag}", step, time_s, *places_m[tag], radii_m[tag])
            for tag in range(step % BATCHES_HZ, tags, BATCHES_HZ)
        ]
        client.publish("crossfix/hall/positions", orjson.dumps(batch))


def position(tag: str, sequence: int, time_s: float, x_m: float, y_m: float, radius95_m: float) -> Position:
    """Make one record."""
    fix = {"x_m": x_m, "y_m": y_m, "z_m": 1, "radius95_m": radius95_m, "floor": "", "inside": True}
    return Position(
        tag=tag,
        sequence=sequence,
        time_s=time_s,
        anchors=4,
        zones=(),
        vx_m_s=1,
        vy_m_s=0,
        shared_id=False,
        raw=fix,
        **fix,
    )


def measure(page: Page, name: str, seconds: float) -> None:
    """Print the CPU time of the page's main thread for each frame, and the times between frames."""
    session = page.context.new_cdp_session(page)
    session.send("Performance.enable")

    def thread_s() -> float:
        return next(m["value"] for m in session.send("Performance.getMetrics")["metrics"] if m["name"] == "ThreadTime")

    before_s = thread_s()
    gaps_ms = np.diff(page.evaluate(FRAME_TIMES, seconds))
    cpu_ms = 1000 * (thread_s() - before_s) / len(gaps_ms)
    median_ms, worst_ms = np.percentile(gaps_ms, [50, 95])
    print(f"{name}: {cpu_ms:.1f} ms of CPU a frame; frames {median_ms:.1f} ms apart (95%: {worst_ms:.1f} ms)")


def main(
    tags: int = 2000,
    seconds: Annotated[float, typer.Option(help="How long to measure each view.")] = 5,
) -> None:
    """Measure the whole site, where tags are dots and circles, and a part of it, where they have trails."""
    with tempfile.TemporaryDirectory() as folder, chromium() as browser:
        lab, stop = Lab(Path(folder)), threading.Event()
        try:
            (lab.folder / "site.toml").write_text(SITE)
            lab.mosquitto()
            url = lab.serve("site.toml", "--partitions", "none", "--history", "history.db").url
            threading.Thread(target=walk, args=[lab.client(), tags, stop]).start()
            wait_for(lambda: get_json(f"{url}/api/v1/tags?limit=1")["total"] == tags)
            page = browser.new_page(viewport={"width": 1360, "height": 820})
            page.goto(url)
            page.wait_for_selector(f"#tag-count:text-is('{tags:,}')")
            measure(page, "Whole site", seconds)
            for _ in range(4):
                page.click("#zoom-in")
            measure(page, "A fifth of its width", seconds)
        finally:
            stop.set()
            lab.close()


if __name__ == "__main__":
    typer.run(main)
