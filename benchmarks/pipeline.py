"""The live nodes' processor time for each fix, by batch size and by number of workers.

python -m benchmarks.pipeline SITE RECORDING [--model builtin] [--batch 1 --batch 1000] [--workers 1 --workers 4]
    [--reports]

The anchors and the servers run in this one process, on a simulated clock and with no broker, so the figures leave out
MQTT and HTTP. With `--reports` the anchors read JSON, one packet to a message.

`--tags` and `--batch` are for each worker, so more workers have the same load each. The history is
written by the real clock, so the slower the simulation runs, the smaller and dearer its transactions are.
"""

import gc
import tempfile
import time
from collections import Counter
from functools import cache
from pathlib import Path

import numpy as np
import typer
from paho.mqtt.client import topic_matches_sub

from crossfix.anchor_node.node import AnchorNode
from crossfix.anchor_node.sources.base import Source
from crossfix.anchor_node.sources.report_topic import ReportTopic
from crossfix.fusion_server.assembly import assemble
from crossfix.fusion_server.history.store import Store
from crossfix.fusion_server.history.writer import HistoryWriter
from crossfix.locating.engine import Engine
from crossfix.locating.engines import open_engine
from crossfix.locating.submodel import Submodel
from crossfix.ops.bench_radios import JsonRadios
from crossfix.shared.reports import Reports
from crossfix.shared.site import load_site
from crossfix.shared.transport.broker import Message
from crossfix.shared.transport.drops import Drops
from crossfix.shared.transport.node import Node, relax_collector
from crossfix.shared.transport.status import HEARTBEAT_S
from crossfix.simulator.load import Load

RATE_HZ = 10
#: Seconds of processor time, by part.
spent_s: Counter[str] = Counter()


class Fed(Source):
    """Gives the reports that it was handed."""

    name = "fed"

    def __init__(self) -> None:
        self.waiting: list[Reports] = []

    def read(self, messages: list[Message], now_s: float) -> list[Reports]:
        """See `Source`."""
        reports, self.waiting = self.waiting, []
        return reports


class Pipeline:
    """A whole site."""

    def __init__(self, engine: Engine, recording: Path, tags: int, workers: int, history: Path, reports: bool) -> None:
        site, self.now_s, self._heartbeat_s, started_s = engine.site, 0.0, 0.0, time.time()
        self._loads = [Load(site, recording, tags, RATE_HZ, [anchor]) for anchor in range(len(site.anchors))]
        self._sources = [Fed() for _ in site.anchors]
        self._load = Load(site, recording, tags, RATE_HZ, range(len(site.anchors)))
        self._radios = JsonRadios(site, self._load) if reports else None
        open_source = ReportTopic if reports else lambda _site, anchor, _drops: self._sources[anchor]
        self._anchors = [AnchorNode(site, engine.distributed, name, open_source) for name in site.anchor_ids]
        self.servers = []
        for worker in range(workers):
            own, drops = range(worker, site.joining.partitions, workers), Drops()
            writer = HistoryWriter(Store(str(history)), site, drops, own)
            self.servers.append(assemble(site, engine, drops, writer, own, lambda: started_s + self.now_s).node)

    def play(self, ticks: range) -> None:
        """Have the anchors hear some packets, and pass messages round until none is left."""
        self.now_s, nodes = ticks.stop / self._loads[0].rate_hz, [*self._anchors, *self.servers]
        inboxes: dict[Node, list[Message]] = {node: [] for node in self._anchors}
        if self._radios:
            inboxes.update(zip(self._anchors, self._radios.messages(self._load.packets(np.array(ticks))), strict=True))
        else:
            for source, load in zip(self._sources, self._loads, strict=True):
                source.waiting = [load.reports(ticks)]
        outgoing = []
        if self.now_s >= self._heartbeat_s:
            self._heartbeat_s = self.now_s + HEARTBEAT_S
            outgoing = [node.status(self.now_s).message(node.topics, node.name) for node in nodes]
        while inboxes or outgoing:
            for message in outgoing:
                for node in nodes:
                    if _matches(tuple(node.subscriptions), message.topic):
                        inboxes.setdefault(node, []).append(message._replace(retain=False))
            # As under load, the servers take their turn once the anchors have had theirs.
            due = [node for node in inboxes if node in self._anchors] or list(inboxes)
            outgoing = [message for node in due for message in self._step(node, inboxes.pop(node))]

    def _step(self, node: Node, inbox: list[Message]) -> list[Message]:
        started_s = time.thread_time()
        outgoing = node.step(inbox, self.now_s)
        spent_s[node.name if node in self.servers else "anchors"] += time.thread_time() - started_s
        return outgoing


@cache
def _matches(subscriptions: tuple[str, ...], topic: str) -> bool:
    return any(topic_matches_sub(subscription, topic) for subscription in subscriptions)


def _time_models() -> None:
    run = Submodel.__call__

    def timed(model: Submodel, *inputs: dict) -> dict:
        started_s = time.thread_time()
        outputs = run(model, *inputs)
        spent_s["models"] += time.thread_time() - started_s
        return outputs

    Submodel.__call__ = timed


def main(
    site_file: Path,
    recording: Path,
    model: Path | None = None,
    engine: str | None = None,
    tags: int = 2000,
    batch: list[int] = [1, 16, 512],  # noqa: B006
    workers: list[int] = [1],  # noqa: B006
    turns: int = 200,
    reports: bool = False,
) -> None:
    """Print microseconds a fix. A server's figures are for each of its own fixes."""
    _time_models()
    print("| Workers | Batch | Models alone | Anchors | Costliest server | History and checks |\n" + "|---" * 6 + "|")
    for count, size in ((count, size) for count in workers for size in batch):
        site = load_site(site_file)
        site = site.changed(joining={**site.joining.model_dump(), "partitions": count})
        # Small batches come from few tags, which keeps each tag at its rate.
        all_tags, all_size = count * min(tags, 10 * size), count * size
        with tempfile.TemporaryDirectory() as folder:
            history = Path(folder, "h.db")
            pipeline = Pipeline(open_engine(site, model, engine), recording, all_tags, count, history, reports)
            gc.collect()
            relax_collector()
            for turn in range(turns):
                if turn == turns // 3:
                    spent_s.clear()
                    before, beside_s = [each.fixes for each in pipeline.servers], _other_threads_s()
                pipeline.play(range(turn * all_size, (turn + 1) * all_size))
            for server in pipeline.servers:
                server.close()
        fixes = {each.name: each.fixes - earlier for each, earlier in zip(pipeline.servers, before, strict=True)}
        total = sum(fixes.values())
        costliest_s = max(spent_s[name] / own for name, own in fixes.items())
        beside_s = _other_threads_s() - beside_s
        parts_s = spent_s["models"] / total, spent_s["anchors"] / total, costliest_s, beside_s / total
        print(f"| {count} | {size} | " + " | ".join(f"{1e6 * part_s:.1f}" for part_s in parts_s) + " |")


def _other_threads_s() -> float:
    return time.process_time() - time.thread_time()


if __name__ == "__main__":
    typer.run(main)
