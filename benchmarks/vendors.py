"""Silicon Labs captures through a real Mosquitto, an anchor's intake, and the speed of reading a recording.

    python -m benchmarks.vendors live DATA/breakroom/raw
    python -m benchmarks.vendors intake DATA/breakroom/raw
    python -m benchmarks.vendors reading

The folder holds positioning_config.json, points.csv, and for each point a folder of <locator>.jsonl files.
"""

import csv
import json
import os
import re
import resource
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
import typer

from crossfix.files.recording import write_recording
from crossfix.joining.recordings import read_joined
from crossfix.ops.bench_radios import SimulatedRadios
from crossfix.shared.reports import Reports
from crossfix.shared.site import Site, load_site
from crossfix.shared.transport.broker import Message
from crossfix.shared.transport.wire import SEQUENCE_MASK
from crossfix.simulator.load import TickPackets
from tests.helpers import run_crossfix
from tests.live import Lab, wait_for

app = typer.Typer(add_completion=False, help=__doc__, rich_markup_mode=None)


class CapturedRadios(SimulatedRadios):
    """Every tag plays one point's captured packets round and round, with its own counter."""

    source = "silabs"

    def __init__(self, raw: Path, site: Site) -> None:
        self._topics = [f"silabs/aoa/iq_report/{locator}/load" for locator in site.anchor_ids]
        #: By point and packet: each anchor that heard it, and its line before and after the counter.
        self._points: list[list[list[tuple[int, bytes, bytes]]]] = []
        for point in sorted(folder for folder in raw.iterdir() if folder.is_dir()):
            packets: dict[int, list[tuple[int, bytes, bytes]]] = {}
            for file in point.glob("*.jsonl"):
                for line in file.read_bytes().splitlines():
                    before, counter, after = re.split(rb'(?<="sequence": )(\d+)', line)
                    packets.setdefault(int(counter), []).append((site.anchor_index[file.stem], before, after))
            # The locators' logs begin and end at different times.
            self._points.append([heard for _, heard in sorted(packets.items()) if len(heard) == len(site.anchors)])

    def messages(self, packets: TickPackets) -> list[list[Message]]:
        """See `SimulatedRadios`."""
        messages: list[list[Message]] = [[] for _ in self._topics]
        for tag, number, counter in np.column_stack([packets.tag, packets.number, packets.counter]).tolist():
            point, name, digits = self._points[tag % len(self._points)], str(number), b"%d" % (counter & SEQUENCE_MASK)
            for anchor, before, after in point[(counter + tag) % len(point)]:
                messages[anchor].append(Message(self._topics[anchor] + name, before + digits + after))
        return messages


def import_site(raw: Path, site_file: Path, area: str = "10,0,18,6.5", tag_height: str = "1") -> Site:
    """Import the vendor's configuration as a user would."""
    options = ["--area", area, "--tag-height", tag_height, "--out", site_file]
    run_crossfix("import", raw / "positioning_config.json", *options, check=True)
    return load_site(site_file)


@contextmanager
def imported_site(raw: Path, area: str, tag_height: str) -> Iterator[tuple[Lab, Path, Site]]:
    """Start a broker, and import the site."""
    with tempfile.TemporaryDirectory() as folder:
        lab, site_file = Lab(Path(folder)), Path(folder) / "site.toml"
        site = import_site(raw, site_file, area, tag_height)
        try:
            lab.mosquitto()
            yield lab, site_file, site
        finally:
            lab.close()


def statuses(client: Any) -> dict[str, dict[str, Any]]:
    """Each node's latest status."""
    return {topic.rpartition("/")[2]: json.loads(body) for topic, body in list(client.received) if "/status/" in topic}


@app.command()
def live(raw: Path, area: str = "10,0,18,6.5", tag_height: str = "1", points: str = "") -> None:
    """Publish every line unchanged, at its captured pace, and score the untracked positions."""
    with (raw / "points.csv").open() as stream:
        truth_m = {row["point"]: (float(row["true_x_m"]), float(row["true_y_m"])) for row in csv.DictReader(stream)}
    truth_m = {point: at_m for point, at_m in truth_m.items() if point in points.split(",") or not points}
    heard: Counter[tuple[str, int]] = Counter()
    with imported_site(raw, area, tag_height) as (lab, site_file, site):
        lab.serve(site_file, "--history", "off")
        for anchor_id in site.anchor_ids:
            lab.anchor(site_file, anchor_id, "--source", "silabs")
        client = lab.client(f"crossfix/{site.name}/positions", f"crossfix/{site.name}/status/+")
        wait_for(lambda: len(statuses(client)) > len(site.anchors))
        time.sleep(1)
        for point in truth_m:
            lines = [
                (file.stem, line) for file in (raw / point).glob("*.jsonl") for line in file.read_text().splitlines()
            ]
            timed = sorted((datetime.fromisoformat(json.loads(line)["date"]), locator, line) for locator, line in lines)
            heard.update((point, json.loads(line)["sequence"]) for _, line in lines)
            started_s = time.monotonic()
            for date, locator, line in timed:
                time.sleep(max(started_s + (date - timed[0][0]).total_seconds() - time.monotonic(), 0))
                client.publish(f"silabs/aoa/iq_report/{locator}/{point}", line, qos=1)
        time.sleep(1.5)
        fixes = [row for row in client.rows if "tracked" not in row["raw"]]
        found = {(row["tag"], row["sequence"] & 0xFFFF): (row["raw"]["x_m"], row["raw"]["y_m"]) for row in fixes}
        drops = sum((Counter(status["drops"]) for status in statuses(client).values()), Counter[str]())
    wanted = [key for key, anchors in heard.items() if anchors > 1]
    error_m = {key: float(np.hypot(*np.subtract(at_m, truth_m[key[0]]))) for key, at_m in found.items()}
    answered_m = [error_m[key] for key in wanted if key in found]
    print(f"{len(answered_m)} of {len(wanted)} packets with two or more anchors: {len(answered_m) / len(wanted):.1%}")
    print(f"mean {np.mean(answered_m):.3f} m, p95 {np.percentile(answered_m, 95):.3f} m")
    print(f"all {len(found)} positions: mean {np.mean(list(error_m.values())):.3f} m; drops {dict(drops)}")


@app.command()
def intake(raw: Path, rate_hz: int = 5000, seconds: float = 10) -> None:
    """Publish captured lines to one anchor process, held to one core, as 100 tags."""
    with imported_site(raw, "10,0,18,6.5", "1") as (lab, site_file, site):
        locator = site.anchor_ids[0]
        lines = [line for file in sorted(raw.glob(f"*/{locator}.jsonl")) for line in file.read_bytes().splitlines()]
        anchor = lab.anchor(site_file, locator, "--source", "silabs")
        os.sched_setaffinity(anchor.pid, {min(os.sched_getaffinity(0))})
        client = lab.client(f"crossfix/{site.name}/status/+")
        wait_for(lambda: statuses(client))
        total, started_s = int(rate_hz * seconds), time.monotonic()
        for number in range(total):
            if number % 10 == 0:
                time.sleep(max(started_s + number / rate_hz - time.monotonic(), 0))
            client.publish(f"silabs/aoa/iq_report/{locator}/tag{number % 100}", lines[number // 100 % len(lines)])
        elapsed_s = time.monotonic() - started_s
        time.sleep(1)
        status = statuses(client)[locator]
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        anchor.terminate()
        anchor.wait()
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
    cpu_s = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    taken = status["reports"] // 2 + status["drops"].get("damaged", 0)  # A dual-polarised board gives two rows.
    print(f"sent {total / elapsed_s:.0f} a second; a second later the anchor had taken {taken} of {total}")
    print(f"{cpu_s:.1f} s of CPU with its start, or {taken / cpu_s:.0f} reports a CPU second; drops {status['drops']}")


@app.command()
def reading(fixes: int = 100_000) -> None:
    """Time `read_joined` on fixes of 24 rows: four anchors, three channels, two polarisations, five elements."""
    site = load_site(Path(__file__).parent.parent / "crossfix" / "demo_site" / "site.toml")
    site = site.changed(
        anchors=site.anchors[:4], arrays={name: {"elements_m": [(n / 20, 0) for n in range(5)]} for name in site.arrays}
    )
    rng = np.random.default_rng(0)

    def batch(first: int) -> Reports:
        fix, anchor, channel, polarization = (axis.ravel() for axis in np.indices((2500, 4, 3, 2)))
        iq = rng.integers(-100, 100, (len(fix), 5, 2)) @ [1, 1j]
        tag = np.array([f"tag{number}" for number in range(100)], object)[fix % 100]
        keys = {"tag": tag, "sequence": (first + fix) // 100, "time_s": (first + fix) / 1000, "anchor": anchor}
        rssi_dbm = rng.integers(-90, -40, len(fix))
        return Reports.build(
            site, len(fix), **keys, channel=37 + channel, polarization=1 + polarization, rssi_dbm=rssi_dbm, iq=iq
        )

    with tempfile.TemporaryDirectory() as folder:
        for suffix, share in ((".parquet", 1), (".csv", 5), (".jsonl", 40)):
            path = Path(folder) / f"recording{suffix}"
            rows = write_recording(site, path, map(batch, range(0, max(fixes // share, 1), 2500)))
            started_s = time.process_time()
            read = sum(len(joined.fix) for joined in read_joined(site, path))
            print(f"{suffix:9}{read} of {rows} rows, {read / (time.process_time() - started_s):,.0f} a CPU second")


if __name__ == "__main__":
    app()
