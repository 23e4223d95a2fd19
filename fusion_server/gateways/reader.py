"""Reading all of a site's gateways, and speaking for each as if it were an anchor of ours.

This runs in the server, as that is where the known tags and their keys are. What it makes goes out on the anchors'
topics, so that workers, `record` and the editor need to know nothing of gateways.
"""

import logging
import math
import threading
import traceback
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from typing import NamedTuple

import numpy as np

from crossfix.fusion_server.commissioning.radios import MAX_UNPLACED
from crossfix.fusion_server.gateways.adverts import Advert, Delivery, Make
from crossfix.fusion_server.gateways.bthome import is_encrypted
from crossfix.fusion_server.gateways.decoding import readings_of
from crossfix.fusion_server.gateways.identify import Identifier
from crossfix.fusion_server.gateways.keys import KeyRing
from crossfix.fusion_server.gateways.makes import GATEWAY_FILTERS, MAKE_OF_ROOT, scanner
from crossfix.fusion_server.gateways.nearby import Nearby
from crossfix.fusion_server.gateways.roster import Gateway, GatewayRoster
from crossfix.shared.reports import Joined, Reports
from crossfix.shared.reports.reports import ANCHOR_TAG
from crossfix.shared.site import Site
from crossfix.shared.transport.broker import Message
from crossfix.shared.transport.drops import BadMessageError, Drops, RetainedError
from crossfix.shared.transport.levels import INTERVAL_S, LEASE_S
from crossfix.shared.transport.readings import TelemetrySieve
from crossfix.shared.transport.status import Status
from crossfix.shared.transport.telemetry import telemetry_messages
from crossfix.shared.transport.topics import SERVER_NODE, Topics
from crossfix.shared.transport.wire import encode_measurements

log = logging.getLogger(__name__)

#: Levels go out this often, in one message for each gateway. Telemetry never waits.
SEND_S = 0.2
#: Most of a small step's cost is fixed, and holds up the fusion thread. So the reader rests this long after each.
REST_S = 0.02
#: After a pause, what has waited at the broker arrives within this time.
CATCH_UP_S = 0.5


class _Arrival(NamedTuple):
    gateway: Gateway
    delivery: Delivery


class GatewayReader:
    """A `Task`. `known` gives the ids of the known tags, as a new object after each change. Times are monotonic.

    Of servers that share a site, only the one that `leads` passes anything on. The others listen only to show an admin
    what is near.
    """

    def __init__(
        self, site: Site, known: Callable[[], Collection[str]], keys: KeyRing, drops: Drops, *, leads: bool = True
    ) -> None:
        #: The revision to run. Any thread may replace it.
        self.site = site
        self.keys, self.nearby = keys, Nearby()
        #: By tag with a key, why its last telemetry was refused, if it was. Any thread may read it.
        self.refusals: dict[str, str] = {}
        self._known, self._drops, self._leads, self._topics = known, drops, leads, Topics(site.name)
        self._roster, self._identifier, self._readings = GatewayRoster(site), Identifier(), TelemetrySieve(drops)
        #: By gateway, the tag and the level of each row that waits to be sent.
        self._rows: dict[Gateway, list[tuple[str, float]]] = defaultdict(list)
        #: It is held during a step, so that another thread can delete a tag.
        self._stepping = threading.Lock()
        self._pause_s, self._late_until_s = 0.0, -math.inf
        self._send_s = self._sweep_s = self._tap_until_s = self._levels_until_s = -math.inf

    @property
    def subscriptions(self) -> list[str]:
        """See `Task`."""
        own = [self._topics.tap, self._topics.identify, self._topics.of("payloads")]
        return own + GATEWAY_FILTERS if self._leads else own[:1] + GATEWAY_FILTERS * bool(self.nearby.watched)

    def step(self, messages: list[Message], now_s: float) -> list[Message]:
        """Take all that has arrived, and return what to publish."""
        try:
            with self._stepping:
                return self._step(messages, now_s)
        except Exception as error:  # One batch must not stop the server. The error's own words might quote a key.
            if not self._drops.counts["internal_error"]:
                trace = "".join(traceback.format_tb(error.__traceback__))
                log.error("reading the gateways failed; please report this\n%s%s", trace, type(error).__name__)
            self._drops.count("internal_error", reason=f"gateways' messages were lost to {type(error).__name__}")
            self._rows.clear()
            return []

    def reconnected(self) -> None:
        """Last wills may have been missed. The broker will repeat what it still holds, and the others must be heard."""
        for gateway in self._roster.gateways.values():
            gateway.said_online = None

    def paused(self, pause_s: float, now_s: float) -> None:
        """What has waited through a pause of the process is too old for a position. A press in it still counts."""
        self._pause_s, self._late_until_s = pause_s, now_s + CATCH_UP_S

    def forget(self, tag: str) -> None:
        """From any thread, drop what is held of a tag."""
        with self._stepping:
            for part in (self._identifier, self._readings, self.nearby):
                part.forget(tag)
            self.refusals.pop(tag, None)
            if tag not in self._known():  # A known tag's keys are part of what was entered for it, and stay.
                self.keys.discard(tag)
            for gateway in self._roster.gateways.values():
                gateway.tag_levels.pop(tag, None)
            for rows in self._rows.values():
                rows[:] = [row for row in rows if row[0] != tag]

    def _step(self, messages: list[Message], now_s: float) -> list[Message]:
        if self.site is not self._roster.site:
            self._roster.reconfigure(self.site)
        self._identifier.follow(self._known(), self.keys.by_tag, now_s)
        arrivals = [found for message in messages if (found := self._receive(message, now_s))]
        self._identifier.resolve(advert.address for _, delivery in arrivals for advert in delivery.adverts)
        for gateway, delivery in arrivals:
            self._take(gateway, delivery, now_s)
        outgoing = telemetry_messages(self._topics, SERVER_NODE, self._readings.take())
        if now_s >= self._send_s:
            self._send_s = now_s + SEND_S
            outgoing += self._measurements(now_s)
        if now_s >= self._sweep_s:
            self._sweep_s = now_s + INTERVAL_S
            self.nearby.sweep(now_s)
            outgoing += self._statuses(now_s)
            self._roster.sweep(now_s)
        return outgoing if self._leads else []

    def _receive(self, message: Message, now_s: float) -> _Arrival | None:
        """Parse a message, and note that its gateway is there."""
        topic = message.topic.split("/")
        if (make := MAKE_OF_ROOT.get(topic[0])) is None:
            self._receive_own(message, now_s)
            return None
        gateway = None
        try:
            if (name := make.gateway_of(topic)) is None:
                raise BadMessageError("its topic names no gateway")
            gateway = self._roster.gateway(name, make, now_s)
            if not message.retain:
                gateway.message_s, gateway.said_online = now_s, gateway.said_online or None
            delivery = make.read(topic, message.payload)
            if delivery.online is not None:
                gateway.said_online = delivery.online
            elif message.retain:
                raise RetainedError()
        except BadMessageError as error:
            self._refuse(gateway, make, error)
            if gateway and gateway.heard_s is None and not message.retain:
                gateway.problem = error.cause
            return None
        if delivery.unread:
            self._refuse(gateway, make, BadMessageError("an entry has no Bluetooth address"), delivery.unread)
        gateway.problem = "no_input" if delivery.problem else None
        if delivery.problem:
            gateway.drops.count("no_input", reason=delivery.problem)
        return _Arrival(gateway, delivery) if delivery.adverts else None

    def _receive_own(self, message: Message, now_s: float) -> None:
        """Take a message on one of the site's own topics."""
        kind, node = self._topics.parse(message.topic)
        if message.retain:
            return
        if kind == "tap":
            self._tap_until_s = now_s + LEASE_S
        elif kind == "identify":
            self._levels_until_s = now_s + LEASE_S
        elif kind == "payloads":
            try:
                adverts = scanner.MAKE.read([], message.payload).adverts
            except BadMessageError as error:
                self._drops.refuse(message.topic, error)
                return
            for advert in adverts:  # An anchor of ours hears only tags, which are followed whether known or not.
                tag = self._identifier.tag_of(advert)
                if tag or not self.site.tracking.only_listed:
                    receiver, age_s = f"anchor {node[:64]}", scanner.age_s(advert)
                    self._decode(receiver, self._drops, tag or advert.address, advert, scanner.MAKE, now_s, age_s)

    def _take(self, gateway: Gateway, delivery: Delivery, now_s: float) -> None:
        """Pass on what a gateway has heard of known tags and of other gateways. The rest is only counted."""
        gateway.heard_s, gateway.reports = now_s, gateway.reports + len(delivery.adverts)
        is_watched, is_placed = gateway.name in self.nearby.watched, gateway.name in self._roster.placed
        wanted: list[tuple[str, Advert, bool]] = []
        for advert in delivery.adverts:
            if tag := self._identifier.tag_of(advert):
                wanted.append((tag, advert, True))
            elif sender := self._roster.sender_of(advert):
                wanted += [(sender, advert, False)] if sender != ANCHOR_TAG + gateway.name else []
                continue
            else:
                gateway.drops.counts["stranger"] += 1
            if is_watched:
                self.nearby.note(gateway.name, advert, tag, now_s)
        ages_s = _ages_s(gateway, [advert for _, advert, _ in wanted], delivery.adverts[-1], now_s)
        if now_s < self._late_until_s:
            ages_s = [age_s or self._pause_s for age_s in ages_s]
        for (name, advert, is_tag), age_s in zip(wanted, ages_s, strict=True):
            if is_tag and self._leads:
                self._decode(f"gateway {gateway.name}", gateway.drops, name, advert, gateway.make, now_s, age_s)
            if is_tag and math.isnan(advert.rssi_dbm):
                gateway.drops.count("no_level", reason="it heard a known tag, and gave no level between -127 and 0 dBm")
            elif advert.rssi_dbm < 0 and not age_s:
                if is_placed:
                    self._rows[gateway].append((name, advert.rssi_dbm))
                if is_tag and (not is_placed or now_s < self._levels_until_s):
                    gateway.tag_levels[name] = now_s, advert.rssi_dbm

    def _decode(
        self, receiver: str, drops: Drops, tag: str, advert: Advert, make: Make, now_s: float, age_s: float = 0.0
    ) -> None:
        try:
            said = readings_of(advert, make, self.keys.by_tag.get(tag), self.site.payloads, now_s)
        except BadMessageError as error:
            # Statuses are for every reader of the broker, and outlast a tag's deletion. So the reason names no tag.
            for each in {drops, self._drops}:
                each.count(error.cause, reason=f"refused the telemetry of a tag near {receiver}: {error}")
            if tag in self.keys.by_tag and not age_s:  # What a gateway has stored is bound to be overtaken.
                self.refusals[tag] = str(error)
        else:
            if said or (tag in self.refusals and any(map(is_encrypted, advert.structures))):  # Or a copy of its last.
                self.refusals.pop(tag, None)
            self._readings.add(tag, said, now_s, age_s)

    def _refuse(self, gateway: Gateway | None, make: Make, error: BadMessageError, number: int = 1) -> None:
        """Count a bad message, without a word of its topic but the gateway's name."""
        reason = (
            f"refused a message of {f'the gateway {gateway.name}' if gateway else 'a gateway'} ({make.name}): {error}"
        )
        for drops in [self._drops, gateway.drops] if gateway else [self._drops]:
            drops.count(error.cause, number, reason)

    def _measurements(self, now_s: float) -> Iterator[Message]:
        site, placed = self._roster.site, self._roster.placed
        waiting, self._rows = self._rows, defaultdict(list)
        gateways = [each for each in waiting if each.name in placed and waiting[each]]
        if not gateways:
            return
        counts = [len(waiting[each]) for each in gateways]
        tags, levels_dbm = zip(*(row for each in gateways for row in waiting[each]), strict=True)
        means_of_s = np.repeat([each.make.mean_of_s or math.nan for each in gateways], counts)
        reports = Reports.build(site, len(tags), tag=tags, rssi_dbm=levels_dbm, mean_of_s=means_of_s)
        for gateway, count, end in zip(gateways, counts, np.cumsum(counts).tolist(), strict=True):
            rows = Joined(reports[end - count : end], np.arange(count))
            shares = self._topics.partitioned("measurement", gateway.name, rows.reports.tag, site.joining.partitions)
            shares += [(self._topics.of("raw", gateway.name), slice(None))] if now_s < self._tap_until_s else []
            for topic, share in shares:
                own = rows if isinstance(share, slice) else rows[share]
                yield from (Message(topic, each) for each in encode_measurements(site, placed[gateway.name], own))

    def _statuses(self, now_s: float) -> Iterator[Message]:
        """Statuses are not retained, since no last will would take them back."""
        unplaced = 0
        for gateway in self._roster.gateways.values():
            anchor, is_online = self._roster.placed.get(gateway.name), gateway.is_online(now_s)
            if anchor is not None and (is_online or gateway.announced):
                status = gateway.status(self._roster.site, anchor, now_s) if is_online else Status(online=False)
                yield status.message(self._topics, gateway.name)._replace(retain=False)
            gateway.announced = is_online
            unplaced += is_online and anchor is None
            if is_online and (unplaced <= MAX_UNPLACED if anchor is None else now_s < self._levels_until_s):
                yield Message(self._topics.of("levels", gateway.name), gateway.levels(now_s).model_dump_json().encode())
            else:
                gateway.tag_levels.clear()


def _ages_s(gateway: Gateway, adverts: list[Advert], last: Advert, now_s: float) -> list[float]:
    """Return how long a gateway has stored each of some adverts, or 0 for a live one. `last` keeps its clock known."""
    if gateway.make is scanner.MAKE:
        return list(map(scanner.age_s, adverts))
    if (clock_s := gateway.make.clock_s) is None:
        return [0.0] * len(adverts)
    return gateway.backlog.ages_s(np.array([clock_s(each.fields) for each in (*adverts, last)]), now_s)[:-1].tolist()
