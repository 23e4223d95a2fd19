"""Measuring the whole live pipeline on this machine: a broker, an anchor process for each anchor, and the server."""

import http.client
import re
import shutil
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import psutil

from crossfix.files.recording import write_recording
from crossfix.ops.bench_radios import SimulatedRadios
from crossfix.ops.processes import Processes, anchor_groups, as_options, free_port
from crossfix.shared.errors import InputError
from crossfix.shared.site import Site, load_site
from crossfix.shared.transport.address import BrokerAddress
from crossfix.shared.transport.broker import BrokerConnection
from crossfix.shared.transport.drops import Drops
from crossfix.shared.transport.status import Status
from crossfix.shared.transport.topics import Topics, worker_name
from crossfix.shared.transport.wire import SEQUENCE_MASK
from crossfix.simulator.load import Load
from crossfix.simulator.scene import Scene

START_TIMEOUT_S = 120.0
#: Positions are awaited this long after the last packet.
TAIL_S = 1.0
REQUEST_INTERVAL_S = 0.05
#: The memory of each process is noted this many times in a run.
MEMORY_SAMPLES = 10
#: The number in each position's tag, and its sequence. Parsing all of the JSON would take a tenth of the machine.
_BETWEEN = b'","sequence":'
_KEYS = re.compile(rb'"load(\d+%s\d+)' % _BETWEEN)


@dataclass(frozen=True)
class Bench:
    """What to run. With `radios` this process sends the anchors their reports. Otherwise they replay from memory."""

    site_file: Path
    recording: Path | None
    model: Path | None
    engine: str | None
    tags: int
    rate_hz: float
    duration_s: float
    radios: Callable[[Site, Load], SimulatedRadios] | None = None
    broker: str | None = None
    #: Whether one process hosts all anchors.
    gateway: bool = False
    #: The servers that share the site's partitions.
    workers: int = 1
    #: The load runs this long before anything is counted.
    warm_up_s: float = 3.0


@dataclass
class Result:
    """Latency runs from the moment that a packet is due at the anchors to its position's arrival here."""

    broker: str
    offered_hz: float
    fixes_hz: float = 0.0
    missing: int = 0
    #: The longest that any tag went without a position, by the times of its packets.
    longest_gap_s: float = 0.0
    latency_ms: dict[str, float] = field(default_factory=dict)
    rest_ms: dict[str, float] = field(default_factory=dict)
    drops: dict[str, int] = field(default_factory=dict)
    #: By process: processor time for each fix, and resident memory through the run.
    cpu_us: dict[str, float] = field(default_factory=dict)
    memory_mb: dict[str, list[int]] = field(default_factory=dict)


def run_bench(bench: Bench) -> Result:
    """Start everything, apply the load, and stop everything."""
    site = load_site(bench.site_file)
    if bench.workers > site.joining.partitions:
        raise InputError(f"{bench.workers} workers need as many partitions: raise `partitions` under [joining]")
    with tempfile.TemporaryDirectory(prefix="crossfix-") as name, Processes() as processes:
        folder, port = Path(name), free_port()
        recording = bench.recording or folder / "walk.parquet"
        if bench.recording is None:
            write_recording(site, recording, [Scene(site, "walk", 4, 10, 0).reports(range(500))])
        broker, kind = (bench.broker, "given") if bench.broker else _start_broker(processes, folder)
        choice: dict[str, object] = {"model": bench.model, "engine": bench.engine}
        ports = [port, *(free_port() for _ in range(1, bench.workers))]
        for worker, own_port in enumerate(ports):
            own = list(range(worker, site.joining.partitions, bench.workers))
            serve = choice | {"port": own_port, "history": folder / "history.db", "partitions": ",".join(map(str, own))}
            processes.start(worker_name(own), ["serve", bench.site_file, *as_options(serve)], broker=broker)
        run = _Run(bench, site, recording, Result(kind, bench.tags * bench.rate_hz), BrokerAddress.parse(broker))
        load = {"source": "load", "replay": recording, "tags": bench.tags, "rate-hz": bench.rate_hz}
        source = {"source": run.radios.source} if run.radios else load | {"scene-start-s": run.start_s}
        options = as_options(choice | source)
        gateway = {"anchor gateway": [f"--id={anchor_id}" for anchor_id in site.anchor_ids]}
        for group, ids in (gateway if bench.gateway else anchor_groups(site.anchor_ids)).items():
            processes.start(group, ["anchor", bench.site_file, *ids, *options], broker=broker)
        try:
            return run.measure(processes, port)
        finally:
            run.close()


def _start_broker(processes: Processes, folder: Path) -> tuple[str, str]:
    port = free_port()
    mosquitto = shutil.which("mosquitto") or shutil.which("mosquitto", path="/usr/sbin")
    if mosquitto:
        config = folder / "mosquitto.conf"
        config.write_text(f"listener {port} 127.0.0.1\nallow_anonymous true\nset_tcp_nodelay true\nlog_type error\n")
        processes.start_program("broker", [mosquitto, "-c", config])
    else:
        processes.start("broker", [port], "crossfix.ops.embedded_broker")
    processes.await_port(port)
    return f"mqtt://127.0.0.1:{port}", "Mosquitto" if mosquitto else "amqtt"


class _Run:
    """The client side of one measurement. Times are on the wall clock, which the anchors' load also follows."""

    def __init__(self, bench: Bench, site: Site, recording: Path, result: Result, broker: BrokerAddress) -> None:
        self._bench, self._site, self._result = bench, site, result
        self._topics = Topics(site.name)
        self._connection = BrokerConnection(broker, [self._topics.positions, self._topics.of("status")], Drops())
        self._load = Load(site, recording, bench.tags, bench.rate_hz, range(len(site.anchors)))
        self.radios = bench.radios(site, self._load) if bench.radios else None
        #: Each radio has a connection of its own.
        self._senders = [BrokerConnection(broker, [], Drops()) for _ in site.anchors] if self.radios else []
        self.start_s = time.time() + 1
        self._publish_s = 0.0 if self.radios else np.inf
        self._sent: int | None = None
        self._statuses: dict[str, Status] = {}
        self._arrivals: list[tuple[float, np.ndarray]] = []

    def measure(self, processes: Processes, port: int) -> Result:
        """Wait for every node, warm up, and count the packets that fall due in one stretch of time."""
        nodes = [*self._site.anchor_ids, *(worker_name([worker]) for worker in range(self._bench.workers))]
        while not all(self._statuses.get(node, Status(online=False)).online for node in nodes):
            self._pump(time.time() + 0.1)
            if (ended := processes.ended()) or time.time() > self.start_s + START_TIMEOUT_S:
                raise InputError(f"the {next(iter(ended), 'site')} did not start; any message of its own is above")
        self._pump(time.time() + self._bench.warm_up_s)
        watched = {name: psutil.Process(process.pid) for name, process in processes.running.items()}
        watched["bench"] = psutil.Process()
        result, rest_s, done = self._result, [], threading.Event()
        asker = threading.Thread(target=lambda: rest_s.extend(_time_requests(port, done)), daemon=True)
        drops, cpu_s = self._drops(), {name: sum(process.cpu_times()[:2]) for name, process in watched.items()}
        begin_s = time.time()
        asker.start()
        for sample in range(1, MEMORY_SAMPLES + 1):
            self._pump(begin_s + self._bench.duration_s * sample / MEMORY_SAMPLES)
            if ended := processes.ended():
                raise InputError(f"the {next(iter(ended))} ended during the run")
            for name, process in watched.items():
                result.memory_mb.setdefault(name, []).append(round(process.memory_info().rss / 1e6))
        done.set()
        cpu_s = {name: sum(process.cpu_times()[:2]) - cpu_s[name] for name, process in watched.items()}
        self._pump(time.time() + TAIL_S)
        asker.join()

        rate_hz = self._load.rate_hz
        first, count = int((begin_s - self.start_s) * rate_hz) + 1, round(self._bench.duration_s * rate_hz)
        latency_s = np.full(count, np.nan, np.float32)
        for arrival_s, ticks in self._arrivals:
            ticks = ticks[(ticks >= first) & (ticks < first + count)]
            latency_s[ticks - first] = arrival_s - self.start_s - ticks / rate_hz
        result.longest_gap_s = round(_longest_gap(np.isfinite(latency_s), self._bench.tags) / self._bench.rate_hz, 3)
        latency_s = latency_s[np.isfinite(latency_s)]
        result.fixes_hz, result.missing = round(len(latency_s) / self._bench.duration_s, 1), count - len(latency_s)
        result.latency_ms, result.rest_ms = _percentiles_ms(latency_s), _percentiles_ms(np.array(rest_s))
        result.drops = dict(self._drops() - drops)
        result.cpu_us = {name: round(1e6 * used_s / max(len(latency_s), 1), 1) for name, used_s in cpu_s.items()}
        return result

    def close(self) -> None:
        """Leave the broker."""
        for connection in (self._connection, *self._senders):
            connection.close()

    def _drops(self) -> Counter[str]:
        return sum((Counter(status.drops) for status in self._statuses.values()), Counter())

    def _pump(self, until_s: float) -> None:
        tags = self._bench.tags
        while (now_s := time.time()) < until_s:
            if self.radios and now_s >= self._publish_s:
                self._publish_due(self.radios, now_s)
            messages = self._connection.poll(min(self._publish_s, until_s, now_s + 0.1) - time.time())
            now_s = time.time()
            for topic, payload, *_ in messages:
                if topic != self._topics.positions:
                    self._statuses[self._topics.parse(topic)[1]] = Status.parse(payload)
                elif keys := _KEYS.findall(payload):
                    numbers = np.fromstring(b" ".join(keys).replace(_BETWEEN, b" "), np.int64, sep=" ")
                    tag, sequence = numbers.reshape(-1, 2).T
                    newest = int((now_s - self.start_s) * self._load.rate_hz) // tags
                    self._arrivals.append((now_s, (newest - (newest - sequence & SEQUENCE_MASK)) * tags + tag % tags))

    def _publish_due(self, radios: SimulatedRadios, now_s: float) -> None:
        """Publish the packets whose time has come."""
        elapsed = (now_s - self.start_s) * self._load.rate_hz
        due = int(np.floor(elapsed)) + 1
        ticks = np.arange(max(self._sent or due - 1, due - int(self._load.rate_hz) - 1, 0), due)
        self._sent = due
        for sender, messages in zip(self._senders, radios.messages(self._load.packets(ticks)), strict=True):
            sender.publish_all(messages)
            sender.poll(0)
        self._publish_s = now_s + max((due - elapsed) / self._load.rate_hz, radios.pause_s)


def _longest_gap(delivered: np.ndarray, tags: int) -> int:
    """Return the most packets from one position of a tag to its next, given which ticks (tick,) gave one."""
    table = delivered[: len(delivered) // tags * tags].reshape(-1, tags)  # (packet, tag)
    packet = np.arange(len(table))[:, None]
    return int((packet - np.maximum.accumulate(np.where(table, packet, -1))).max(initial=0)) + 1


def _time_requests(port: int, done: threading.Event) -> list[float]:
    connection, times_s = http.client.HTTPConnection("127.0.0.1", port, timeout=30), []
    while not done.wait(REQUEST_INTERVAL_S):
        started_s = time.perf_counter()
        connection.request("GET", "/api/v1/tags/load0")
        connection.getresponse().read()
        times_s.append(time.perf_counter() - started_s)
    connection.close()
    return times_s


def _percentiles_ms(times_s: np.ndarray) -> dict[str, float]:
    return {f"p{share}": round(float(np.percentile(times_s, share)) * 1e3, 2) for share in (50, 99) if len(times_s)}
