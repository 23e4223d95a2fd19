"""The live nodes' processor time for each fix, by batch size, beside that of the ONNX models alone.

python -m benchmarks.pipeline SITE RECORDING BUNDLE

The anchors and the server run in this one process with no broker, so the figures leave out MQTT and HTTP.
"""

import time
from collections import defaultdict
from pathlib import Path

import typer
from paho.mqtt.client import topic_matches_sub

from crossfix.anchor_node.node import AnchorNode
from crossfix.anchor_node.sources.base import Source
from crossfix.anchor_node.submodels import open_distributed
from crossfix.fusion_server.node import FusionNode
from crossfix.locating.engines import neural
from crossfix.shared.reports import Reports
from crossfix.shared.site import load_site
from crossfix.shared.transport.broker import Message
from crossfix.shared.transport.drops import Drops
from crossfix.shared.transport.node import Node
from crossfix.simulator.load import Load


class Fed(Source):
    """Gives the reports that it was handed."""

    name = "fed"

    def __init__(self) -> None:
        self.waiting: list[Reports] = []

    def read(self, messages: list[Message], now_s: float) -> list[Reports]:
        """See `Source`."""
        reports, self.waiting = self.waiting, []
        return reports


def main(site_file: Path, recording: Path, bundle: Path, tags: int = 2000, batch: list[int] = [1, 16, 256]) -> None:  # noqa: B006
    """Print microseconds a fix."""
    site, spent_s = load_site(site_file), defaultdict(float)
    engine = open_distributed(site, bundle)
    assert engine is not None
    run_model = neural.Submodel.__call__

    def timed_model(model: neural.Submodel, *inputs: dict) -> dict:
        started_s = time.process_time()
        outputs = run_model(model, *inputs)
        spent_s["models"] += time.process_time() - started_s
        return outputs

    neural.Submodel.__call__ = timed_model
    loads = [Load(site, recording, tags, 10, [anchor]) for anchor in range(len(site.anchors))]
    print("| Batch | Models alone | Anchors | Server | Whole pipeline |\n|---|---|---|---|---|")
    for size in batch:
        sources = [Fed() for _ in loads]
        nodes: list[Node] = [
            AnchorNode(site, engine, name, lambda _site, anchor, _drops, sources=sources: sources[anchor])
            for name in site.anchor_ids
        ]
        nodes.append(server := FusionNode(site, engine, Drops()))
        readers: dict[str, list[Node]] = {}
        for turn in range(turns := 300):
            now_s = turn * size / (tags * 10)
            if turn == turns // 6:
                spent_s.clear()
                warm = server.fixes
            for source, load in zip(sources, loads, strict=True):
                source.waiting = [load.reports(range(turn * size, (turn + 1) * size))]
            inboxes = {node: [] for node in nodes[:-1]}
            outgoing = [node.status(now_s).message(node.topics, node.name) for node in nodes] if turn % 20 == 0 else []
            while inboxes or outgoing:
                for message in outgoing:
                    if message.topic not in readers:
                        readers[message.topic] = [
                            n for n in nodes if any(topic_matches_sub(s, message.topic) for s in n.subscriptions)
                        ]
                    for node in readers[message.topic]:
                        inboxes.setdefault(node, []).append(message._replace(retain=False))
                outgoing = []
                for node, inbox in inboxes.items():
                    started_s = time.process_time()
                    outgoing += node.step(inbox, now_s)
                    spent_s["server" if node is server else "anchors"] += time.process_time() - started_s
                inboxes = {}
        models, anchors, fusion = (
            1e6 * spent_s[part] / (server.fixes - warm) for part in ("models", "anchors", "server")
        )
        print(f"| {size} | {models:.1f} | {anchors:.1f} | {fusion:.1f} | {anchors + fusion:.1f} |")


if __name__ == "__main__":
    typer.run(main)
