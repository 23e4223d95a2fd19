"""Joining the anchors' measurements at the server, for an engine that runs there whole."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from crossfix.joining.counters import Hearing
from crossfix.joining.gather import Closed, Gather, Shedding
from crossfix.joining.levels import WINDOW_S, LevelJoin
from crossfix.joining.quorum import Quorum, quorum_for
from crossfix.joining.rhythm import Rhythm
from crossfix.joining.rounds import TagRounds
from crossfix.shared.columns import run_starts
from crossfix.shared.reports import NO_SEQUENCE, ROW_KINDS, Joined, Reports, arrange
from crossfix.shared.reports.correction import apply_calibration
from crossfix.shared.site import Site
from crossfix.shared.transport.drops import BadMessageError, Drops
from crossfix.shared.transport.wire import Respell, decode_measurements

#: A tag's rhythm is forgotten one to two such periods after its last report, or when twice this many tags are known.
IDLE_S, MAX_TAGS = 120.0, 25_000
#: A gather has one wait for all its fixes. Waits are rounded up to a power of this, so that a few gathers serve all.
WAIT_STEP = 1.2
#: An anchor that has sent nothing for this long may have lost its radio, so its silence is no evidence.
DEAF_S = 60.0


class Batch(NamedTuple):
    """Finished fixes, calibrated."""

    joined: Joined
    up: np.ndarray  # (anchor,): whether its silence is evidence
    counter: np.ndarray  # (fix,), as heard, or NO_SEQUENCE
    opened_s: np.ndarray  # (fix,), monotonic


class MeasurementJoin:
    """Sorts rows into rounds, and holds each until it is complete or its window ends.

    Held rows name their anchor by a sender number, which stays with the anchor's id when the site changes.
    """

    def __init__(self, site: Site, drops: Drops, shedding: Shedding, respell: Respell = list) -> None:
        self._drops, self._shedding, self._respell = drops, shedding, respell
        self._quorum = quorum_for(len(site.anchors))
        #: By their wait, and by whether their fixes may close early.
        self._gathers: dict[tuple[float, bool], Gather[Reports]] = {}
        self._tags: dict[str, TagRounds] = {}
        self._idle_tags: dict[str, TagRounds] = {}
        self._turned_s = 0.0
        self._senders: dict[tuple[str, bytes], int] = {}
        #: By anchor id, when it last sent something, or else when it was first awaited.
        self._sent_s: dict[str, float] = {}
        self._levels = LevelJoin()
        #: By anchor id, whether it last sent only loose levels, which join no round.
        self._is_gateway: dict[str, bool] = {}
        self._site = site
        self.reconfigure(site)

    def reconfigure(self, site: Site) -> None:
        """Take another site. Held rows go on to it, unless their anchor is gone or has another array."""
        if site.joining != self._site.joining:
            for rounds in (*self._tags.values(), *self._idle_tags.values()):
                rounds.reconfigure(site.joining)
        self._site = site
        self._awaited: list[str] | None = None
        #: (anchor,): whether its silence is evidence in a round, and among the gateways' levels.
        self._up = self._gateways_up = np.ones(len(site.anchors), bool)
        keys = list(zip(site.anchor_ids, site.array_ids, strict=True))
        self._sender_of = [self._senders.setdefault(key, len(self._senders)) for key in keys]
        self._anchor_of = np.full(len(self._senders), -1, np.int32)
        self._anchor_of[self._sender_of] = np.arange(len(keys))
        self._renumbered = self._sender_of != list(range(len(self._senders)))
        self._quorum = quorum_for(len(site.anchors), self._quorum)
        for gather in self._gathers.values():
            gather.revise(self._quorum if gather.quorum else None, lambda reports: reports.fitted(site))

    @property
    def deadline_s(self) -> float:
        """When `pop` is next due."""
        return min([self._levels.deadline_s, *(gather.deadline_s for gather in self._gathers.values())])

    def receive(self, name: str, payload: bytes, now_s: float, refusal: str | None = None) -> None:
        """Take one anchor's message. Given a `refusal`, one that has IQ with a counter is refused for that reason."""
        if (anchor := self._site.anchor_index.get(name)) is None:
            raise BadMessageError("it sends measurements, and the server now takes latents", "other_bundle")
        reports = decode_measurements(payload, self._site, anchor, now_s, self._respell)
        sender = self._sender_of[anchor]
        if refusal and (reports.has_iq & (reports.sequence != NO_SEQUENCE)).any():
            raise BadMessageError(refusal, "other_bundle")
        reports.anchor[:], self._sent_s[name], loose = sender, now_s, reports.is_loose_level
        self._is_gateway[name] = bool(loose.all())
        if loose.any():
            self._levels.add(reports[loose])
            if not len(reports := reports[~loose]):
                return
        kind, starts = reports.row_kind, run_starts(reports.sequence, reports.tag)
        heads = zip(reports.tag[starts].tolist(), reports.sequence[starts].tolist(), kind[starts].tolist(), strict=True)
        if len(self._tags) > MAX_TAGS or now_s > self._turned_s + IDLE_S:
            self._idle_tags, self._tags, self._turned_s = self._tags, {}, now_s
        rounds = [self._rounds_of(tag).take(Hearing(now_s, sender, counter), first) for tag, counter, first in heads]

        runs_by_wait: dict[tuple[float, bool], list[int]] = defaultdict(list)
        for run, found in enumerate(rounds):
            runs_by_wait[self._wait(found.rhythm)].append(run)
        run_of_row, member = starts.cumsum() - 1, sender * ROW_KINDS + kind
        for wait, runs in runs_by_wait.items():
            rows = np.isin(run_of_row, runs) if len(runs_by_wait) > 1 else slice(None)
            self._gather(*wait).add(reports[rows], member[rows], now_s, np.array(rounds, object)[run_of_row[rows]])

    def pop(self, awaited: list[str], now_s: float) -> Iterator[Batch]:
        """Yield the fixes that every awaited anchor has reported, or that have had their time."""
        if awaited is not self._awaited:
            self._await(awaited, now_s)
        self._levels.window_s = max(WINDOW_S, 1 / (self._shedding.limit_hz or math.inf))
        if (levels := self._levels.pop(self._site, now_s)) and (batch := self._batch_of_levels(levels)):
            yield batch
        for gather in self._gathers.values():
            closed = gather.pop(now_s)
            if closed and self._shedding.limit_hz:
                counter = np.array([found.counter if found.rhythm.counted else NO_SEQUENCE for found in closed.keys])
                closed = self._shedding.sift(closed, counter, closed.whole, now_s)
            if closed and self._renumbered:
                closed = closed.where(self._anchor_of[closed.rows.anchor] >= 0)
            if closed:
                yield self._batch(closed)

    def forget(self, tag: str) -> None:
        """Drop what has been learnt of a tag."""
        self._tags.pop(tag, None)
        self._idle_tags.pop(tag, None)
        self._levels.forget(tag)
        for gather in self._gathers.values():
            gather.forget(tag)

    def _await(self, awaited: list[str], now_s: float) -> None:
        """Until an anchor has sent something, the site file says whether it is a gateway."""
        site, self._awaited = self._site, awaited
        in_rounds, self._up, self._gateways_up = 0, *np.zeros((2, len(site.anchors)), bool)
        for name in site.anchor_index.keys() & awaited:
            anchor = site.anchor_index[name]
            self._gateways_up[anchor] = self._is_gateway.get(name, True)
            if not self._is_gateway.get(name, site.anchors[anchor].measures == ("level",)):
                in_rounds |= 1 << self._sender_of[anchor]
                self._up[anchor] = now_s < self._sent_s.setdefault(name, now_s) + DEAF_S
        self._quorum.awaited = in_rounds

    def _batch_of_levels(self, levels: Joined) -> Batch | None:
        reports = replace(levels.reports, anchor=self._anchor_of[levels.reports.anchor])
        if not (joined := Joined(reports, levels.fix).where(reports.anchor >= 0)):
            return None
        joined = arrange(apply_calibration(self._site, joined.reports), joined.fix)
        return Batch(joined, self._gateways_up, joined.sequence, joined.time_s)

    def _rounds_of(self, tag: str) -> TagRounds:
        if tag not in self._tags:
            self._tags[tag] = self._idle_tags.pop(tag) if tag in self._idle_tags else TagRounds(self._site.joining)
        return self._tags[tag]

    def _wait(self, rhythm: Rhythm) -> tuple[float, bool]:
        """Return how long to hold a round, and whether it may close once every anchor has come.

        Rows with no counter, and those of a long turn, come one by one, so an anchor that has come may yet send more.
        """
        joining = self._site.joining
        if not rhythm.by_time and rhythm.window_s == joining.tuple_deadline_s and not rhythm.turn_s:
            return rhythm.window_s, True
        wait_s = rhythm.window_s + rhythm.turn_s + joining.anchor_window_s
        return WAIT_STEP ** math.ceil(math.log(wait_s, WAIT_STEP)), rhythm.counted and not rhythm.turn_s

    def _gather(self, wait_s: float, closes_early: bool) -> Gather[Reports]:
        if (wait_s, closes_early) not in self._gathers:
            quorum: Quorum | None = self._quorum if closes_early else None
            self._gathers[wait_s, closes_early] = Gather(wait_s, quorum, self._drops, ROW_KINDS)
        return self._gathers[wait_s, closes_early]

    def _batch(self, closed: Closed[Reports]) -> Batch:
        counter = np.array([NO_SEQUENCE if found.rhythm.by_time else found.counter for found in closed.keys.tolist()])
        reports, up = replace(closed.rows, anchor=self._anchor_of[closed.rows.anchor]), self._up.copy()
        joined = arrange(reports, closed.fix) if self._renumbered else Joined(reports, closed.fix)
        up[reports.anchor] = True  # What an anchor sent before it went down still counts.
        return Batch(Joined(apply_calibration(self._site, joined.reports), joined.fix), up, counter, closed.opened_s)
