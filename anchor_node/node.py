"""One anchor: reports in, latents or measurements out."""

import logging
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from crossfix.anchor_node.level_meter import LevelMeter, SignalLevel, signal_levels_of
from crossfix.anchor_node.losses import Losses
from crossfix.anchor_node.packets import PacketGather
from crossfix.anchor_node.sources.base import Source, Wanted, only_wanted
from crossfix.anchor_node.submodels import Submodels
from crossfix.locating.engine import NeuralEngine
from crossfix.shared.errors import InputError
from crossfix.shared.reports import NO_SEQUENCE, Joined, Reports, group
from crossfix.shared.site import MAX_ANCHORS, Site
from crossfix.shared.transport.broker import Message
from crossfix.shared.transport.drops import BadMessageError, Drops
from crossfix.shared.transport.levels import LEASE_S
from crossfix.shared.transport.status import RELEASE, Roster, Status
from crossfix.shared.transport.thinning import Thinning
from crossfix.shared.transport.topics import SERVER_NODE, Topics
from crossfix.shared.transport.wire import SEQUENCE_MASK, bundle_of, encode_measurements, encode_truth

log = logging.getLogger(__name__)

#: How long one message on the `tap` topic keeps the copies coming.
TAP_LEASE_S = 5.0
#: An anchor whose model has had nothing to use for this long, while reports went by, says so in its status.
PASSING_ON_S = 5.0


class AnchorNode:
    """A `Node`. With submodels it publishes latents; without, measurements for the server's engine.

    `open_source` gives the anchor's source for a site, and is called again when a revision changes what it needs.
    An anchor that `defers` sets its model aside for as long as the server runs none, as with `serve --engine`.
    `offer_id` gives the `offer` of its status, if its site comes from the server. An anchor that the site does not
    list is *unplaced*: it sends only how strongly it hears each tag.
    """

    def __init__(
        self,
        site: Site,
        model: NeuralEngine | None,
        name: str,
        open_source: Callable[[Site, int, Drops], Source],
        *,
        truth: bool = False,
        defers: bool = False,
        offer_id: Callable[[], str | None] = lambda: None,
    ) -> None:
        self.name, self.topics, self.drops = name, Topics(site.name), Drops()
        self.refusal: str | None = None
        self._report_topic = self.topics.of("report", name)
        self.lag_s: float | None = None
        self._revision, self._listed, self._offer_id = site.revision, name in site.anchor_index, offer_id
        if not self._listed:
            log.info("anchor %s is not in site %r, and waits to be placed in the editor", name, site.name)
            site, model = _with_stand_in(site, name), None
        self._site, self._anchor = site, site.anchor_index[name]
        self._open_source, self._source = open_source, open_source(site, self._anchor, self.drops)
        self._submodels = Submodels(model, self._anchor, self.drops) if model else None
        #: The submodels of the bundle before, which finish the fixes that they had begun.
        self._retired: Submodels | None = None
        #: A revision with another bundle, which waits for the server.
        self._next: tuple[Site, Submodels | None] | None = None
        self._server = Roster([SERVER_NODE])
        self._packets = PacketGather(site.joining.anchor_window_s, self.drops)
        self._thinning: Thinning | None = None
        self._sends_truth, self._defers = truth, defers
        self.fixes = self._reports = 0
        self._heard_s: float | None = None
        #: When it last passed a report on in spite of its model, and when it last ran that.
        self._measured_s = self._embedded_s = -math.inf
        self._tap_until_s = self._levels_until_s = -math.inf
        self._meter, self._losses = LevelMeter(), Losses(self.drops)
        self._subscribe()

    def reconfigure(self, site: Site, model: NeuralEngine | None) -> None:
        """Take another revision. One with another bundle waits until the server has left the present bundle.

        So all anchors change on the same status message, and none sends what the server cannot yet read.
        """
        self._next = None
        if self.name not in site.anchor_index:
            log.warning("anchor %s is not in this revision of the site, and waits to be placed", self.name)
            self._revision, self._listed = site.revision, False
        elif (model and model.bundle_id) == self._bundle_id:
            if model and self._submodels and self._submodels.fits(model):
                self._submodels.reconfigure(model)
            elif model and self._submodels:
                self._retired, self._submodels = self._submodels, Submodels(model, site.index_of(self.name), self.drops)
                self._submodels.roster = self._retired.roster
                self._submodels.roster.follow(self._submodels.peers)
            self._take_site(site)
        else:
            log.info("anchor %s changes its model as soon as the server does", self.name)
            self._next = site, Submodels(model, site.anchor_index[self.name], self.drops) if model else None
            if self._defers and not self._submodels:  # The server may never take the model up.
                self._take_site(site)
        self._subscribe()

    def step(self, messages: list[Message], now_s: float) -> list[Message]:
        """Take all that has arrived, and return what to publish."""
        if self.lag_s and self._submodels:
            self._submodels.blur(now_s)
        for message in messages:
            if message.topic == self._report_topic:  # The bulk of them, which only the source reads.
                continue
            try:
                self._receive(message, now_s)
            except BadMessageError as error:
                self.drops.refuse(message.topic, error)
        if self._defers and self._submodels and not self._next and self._server.runs(SERVER_NODE, None, now_s):
            log.info("anchor %s sends measurements for as long as the server runs no model", self.name)
            self._retired, self._next, self._submodels = self._submodels, (self._site, self._submodels), None
        if self._next and not self._server.runs(SERVER_NODE, self._bundle_id, now_s):
            self._retired, (site, self._submodels), self._next = self._submodels, self._next, None
            self._take_site(site)
            self._subscribe()
        outgoing = (
            self._read(messages, now_s) if self._listed else self._levels(self._source.listen(messages, now_s), now_s)
        )
        outgoing += self._source.take_messages()
        if (packets := self._packets.pop(now_s)) is not None:
            outgoing += self._pass_on(packets, now_s)
        for submodels in filter(None, [self._submodels, self._retired]):
            outgoing += submodels.fuse(now_s)
        if self._retired and self._retired.deadline_s == math.inf:
            self._retired = None
            self._subscribe()
        return outgoing

    def salvage(self, message: Message) -> None:
        """Look at a message for which there is no time, so that no press is lost with it."""
        self._source.salvage(message)

    def due_s(self, now_s: float) -> float:
        """When `step` must run even if nothing arrives."""
        fusing_s = [submodels.deadline_s for submodels in (self._submodels, self._retired) if submodels]
        return min(self._source.due_s(now_s), self._packets.gather.deadline_s, *fusing_s)

    def status(self, now_s: float) -> Status:
        """Describe the anchor."""
        return Status(
            online=True,
            release=RELEASE,
            bundle=self._bundle_id,
            passes_on=self._measured_s > self._embedded_s + PASSING_ON_S or None,
            geometry=self._site.geometry_id,
            revision=self._revision,
            setup=self._site.setup_id(self._anchor) if self._listed else None,
            offer=self._offer_id(),
            refusal=self.refusal,
            source=self._source.name,
            reports=self._reports,
            silent_s=None if self._heard_s is None else round(now_s - self._heard_s, 3),
            dropping=self._losses.total_cause(now_s),
            replay_s=self._source.position_s(now_s),
            lag_s=self.lag_s,
            drops=self.drops.counts,
            drop_reasons=self.drops.reasons,
        )

    @property
    def shedding(self) -> bool:
        """See `Node`."""
        return self._thinning is not None

    def close(self) -> None:
        """Release the source."""
        self._source.close()

    @property
    def _bundle_id(self) -> str | None:
        return self._submodels.bundle_id if self._submodels else None

    @property
    def _listening(self) -> list[Submodels]:
        """The submodels that are running, finishing or about to start."""
        return [each for each in (self._submodels, self._retired, self._next and self._next[1]) if each]

    def _take_site(self, site: Site) -> None:
        anchor = site.anchor_index[self.name]
        if self._source.depends_on(site, anchor) != self._source.depends_on(self._site, self._anchor):
            try:
                old, self._source = self._source, self._open_source(site, anchor, self.drops)
            except InputError as error:
                self.drops.count("no_input", reason=f"the source goes on as for the site before: {error}")
            else:
                old.close()
        self._site, self._anchor, self._revision, self._listed = site, anchor, site.revision, True
        self._packets.reconfigure(site, anchor)

    def _read(self, messages: list[Message], now_s: float) -> list[Message]:
        wanted, tapped = self._wanted(now_s), now_s < self._tap_until_s
        if wanted and not tapped:
            read = self._source.read_wanted(messages, wanted, now_s)
        else:
            read = self._source.read(messages, now_s)
        batches, outgoing = [self._own(reports) for reports in read if len(reports)], []
        if batches:
            reports = _with_short_counters(Reports.concat(batches))
            self._reports, self._heard_s = self._reports + len(reports), now_s
            if tapped:  # A recording gets every packet, even those that are shed.
                raw = encode_measurements(self._site, self._anchor, _singly(reports))
                outgoing += [Message(self.topics.of("raw", self.name), payload) for payload in raw]
                reports = only_wanted(reports, wanted) if wanted else reports
            outgoing += self._take(reports, now_s) if len(reports) else ()
        return outgoing + self._levels(signal_levels_of(batches), now_s) if now_s < self._levels_until_s else outgoing

    def _wanted(self, now_s: float) -> Wanted | None:
        """Return the choice of packets, for as long as the server says that the site is overloaded."""
        server = self._server.up(SERVER_NODE, now_s)
        if server is None or server.tag_limit_hz is None:
            self._thinning = None
            return None
        self._thinning = self._thinning or Thinning(server.tag_limit_hz, self.drops)
        self._thinning.limit_hz = server.tag_limit_hz
        return partial(self._keeps, self._thinning, now_s)

    def _keeps(self, thinning: Thinning, now_s: float, tag: np.ndarray, counter: np.ndarray) -> np.ndarray:
        if len(tag):  # An anchor that sheds all that it hears is not silent.
            self._heard_s = now_s
        return thinning.keeps(tag, counter, now_s)

    def _levels(self, signals: list[SignalLevel], now_s: float) -> list[Message]:
        levels = self._meter.measure(signals, self._source.name, now_s)
        return [Message(self.topics.of("levels", self.name), levels.model_dump_json().encode())] if levels else []

    def _own(self, reports: Reports) -> Reports:
        """Fit reports to the present site. Their source may have been opened for an earlier revision."""
        reports = reports.fitted(self._site)
        if len(reports) and reports.anchor[0] == self._anchor:
            return reports
        return replace(reports, anchor=np.full(len(reports), self._anchor, np.int32))

    def _subscribe(self) -> None:
        peers = sorted({peer for submodels in self._listening for peer in submodels.peers})
        topics = [self.topics.tap, self.topics.identify, *self._source.subscriptions]
        topics += [self.topics.embedding(peer, self.name) for peer in peers]
        if self.topics.of("status") not in topics:
            topics += [self.topics.of("status", node) for node in (SERVER_NODE, *peers)]
        self.subscriptions = topics

    def _receive(self, message: Message, now_s: float) -> None:
        kind, node = self.topics.parse(message.topic)
        if kind == "tap" and not message.retain:
            self._tap_until_s = now_s + TAP_LEASE_S
        elif kind == "identify" and not message.retain:
            self._levels_until_s = now_s + LEASE_S
        elif kind == "status":
            for roster in (self._server, *(submodels.roster for submodels in self._listening)):
                roster.update(node, message.payload, now_s)
        elif kind == "embedding" and not message.retain:
            takers = [submodels for submodels in self._listening if node in submodels.peers]
            if len(takers) > 1:
                takers = [each for each in takers if each.bundle_id == bundle_of(message.payload)] or takers
            for submodels in takers[:1]:
                submodels.receive(node, message.payload, now_s)

    def _take(self, reports: Reports, now_s: float) -> Iterator[Message]:
        counted = reports.sequence != NO_SEQUENCE
        if self._sends_truth:
            yield from (Message(self.topics.of("truth", self.name), payload) for payload in encode_truth(reports))
        if not counted.all():
            if self._submodels and not self._submodels.takes_others:
                reason = "this model joins only reports that have a sequence: run `builtin`, or no model"
                self.drops.count("no_sequence", int((~counted).sum()), reason)
            else:
                yield from self._pass_on(_singly(reports[~counted]), now_s)
            reports = reports[counted]
        if not self._source.whole_packets:
            self._packets.add(reports, now_s)
        elif len(reports):
            yield from self._pass_on(group(reports), now_s)

    def _pass_on(self, packets: Joined, now_s: float) -> Iterable[Message]:
        self.fixes += len(packets)
        if not self._submodels:
            self._losses.passed_s = now_s
            return self._measurements(packets)
        outgoing: list[Message] = []
        if (others := self._submodels.left_to_server(packets.reports)).any():
            self._losses.passed_s = self._measured_s = now_s
            outgoing += self._measurements(packets.where(others))
            packets = packets.where(~others)
        if len(packets) and len(packets := self._submodels.usable(packets)):
            self._losses.passed_s = self._embedded_s = now_s
            outgoing += self._submodels.embed(packets, now_s)
        return outgoing

    def _measurements(self, packets: Joined) -> Iterator[Message]:
        partitions = self._site.joining.partitions
        for topic, fixes in self.topics.partitioned("measurement", self.name, packets.tag, partitions):
            for payload in encode_measurements(self._site, self._anchor, packets[fixes]):
                yield Message(topic, payload)


def _with_stand_in(site: Site, name: str) -> Site:
    """Return a site that lists an unplaced radio, anywhere and with no array, so that its source can be opened."""
    return site.changed(
        anchors=[{"id": name, "position_m": site.anchors[0].position_m}, *site.anchors[: MAX_ANCHORS - 1]]
    )


def _with_short_counters(reports: Reports) -> Reports:
    """Keep the 16 bits of each counter that travel between nodes."""
    sequence = reports.sequence
    return replace(reports, sequence=np.where(sequence == NO_SEQUENCE, NO_SEQUENCE, sequence & SEQUENCE_MASK))


def _singly(reports: Reports) -> Joined:
    """Treat every row as a packet of its own."""
    return Joined(reports, np.arange(len(reports)))
