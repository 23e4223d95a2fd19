"""A server that ships its site, and anchors that know only their ids, in one process and on the test's clock."""

import shutil

from crossfix.anchor_node.node import AnchorNode
from crossfix.anchor_node.shipped.start import open_receiver
from crossfix.anchor_node.sources.report_topic import ReportTopic
from crossfix.anchor_node.submodels import open_distributed
from crossfix.cli.options import DEMO_FOLDER
from crossfix.fusion_server.commissioning.task import Commissioning
from crossfix.fusion_server.editing.store import SiteStore
from crossfix.locating.engines import open_engine
from crossfix.shared.bundles.bundle import Bundle, load_bundle
from crossfix.shared.files.outputs import write_files
from crossfix.shared.site.watch import SiteWatch
from crossfix.shared.transport.address import BrokerAddress
from tests.bus import Bus, matches

#: An ONNX file is a protocol buffer. Added to its end, this sets its field 6, the model's description.
_DESCRIPTION = b"\x32\x05other"


def write_other_bundle(site, folder):
    """Write a bundle that works as the demo's does, under another id."""
    bundle = load_bundle(DEMO_FOLDER / "bundle", site)
    models = {name: contents + _DESCRIPTION for name, contents in bundle.models.items()}
    other = Bundle(bundle.manifest.model_copy(update={"id": bundle.manifest.digest(models)}), models)
    write_files({folder / name: contents for name, contents in other.files.items()})


def open_for_anchors(site, folder):
    model = open_distributed(site, folder)
    for anchor in range(len(site.anchors)) if model else ():
        model.prepare_anchor(anchor)
    return model


class Subscriber:
    """Steps a task as a broker would serve it: a new subscription brings the retained messages."""

    def __init__(self, task, retained):
        self.task, self.retained, self.topics, self.received = task, retained, [], []

    def step(self, messages, now_s):
        topics = self.task.subscriptions
        if topics != self.topics:
            self.topics, messages = list(topics), [*self.retained.values(), *messages]
        own = [message for message in messages if any(matches(each, message.topic) for each in topics)]
        self.received += own
        return self.task.step(own, now_s)


class Shipping(Bus):
    """The demo's room, with its bundle in the folder `tuned`. The receivers of the anchors in `slow` do not run."""

    def __init__(self, folder, **keys):
        self.folder, self.store = folder, SiteStore(folder / "site.toml")
        shutil.copy(DEMO_FOLDER / "site.toml", folder)
        shutil.copytree(DEMO_FOLDER / "bundle", folder / "tuned")
        self.store.update(lambda values: (values.pop("model", None), values.update(keys)), "")
        self.watch = SiteWatch(folder / "site.toml", None, open_engine)
        super().__init__(*self.watch.first)
        self.nodes, self.retained, self.slow, self._seen = {"server": self.server}, {}, set(), 0
        self.commissioning = Commissioning(self.view, self.watch, self.store)
        self.rollout, self.tasks = self.commissioning.rollout, {"server": Subscriber(self.commissioning, {})}
        for name in self.site.anchor_ids:
            self.start(name)
        self.wait(1.5)

    def start(self, name, prepare=open_for_anchors):
        self.nodes.pop(name, None)
        receiver = open_receiver(name, BrokerAddress("broker", 1), None, self.folder / "state", prepare)
        self.tasks[name] = Subscriber(receiver, self.retained)
        return receiver

    def change(self, **keys):
        self.store.update(lambda values: values.update(keys), "")
        self.reload()

    def reload(self):
        self.watch.request()
        self.watch.look(self.now_s)

    def publish(self, messages=()):
        fresh, self._seen = [message._replace(retain=False) for message in self.sent[self._seen :]], len(self.sent)
        messages = list(messages)
        for name, subscriber in self.tasks.items():
            if name in self.slow:
                subscriber.topics = []
                continue
            messages += subscriber.step(fresh, self.now_s)
            source = self.rollout if name == "server" else subscriber.task
            if (prepared := source.take()) and name in self.nodes:
                self.nodes[name].reconfigure(*prepared)
            elif prepared:
                self.nodes[name] = AnchorNode(*prepared, name, ReportTopic, offer_id=lambda of=source: of.offer_id)
            if name in self.nodes:
                self.nodes[name].refusal = source.refusal
        super().publish(messages)
        self.retained.update({message.topic: message for message in self.sent[self._seen :] if message.retain})

    def states(self):
        return [anchor["state"] for anchor in self.rollout.progress(self.now_s)]
