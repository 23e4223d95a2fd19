"""Joining recorded rows into fixes. Ordinary tags are told apart quickly, and the rest go through `TagRounds`."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import count
from typing import NamedTuple

import numpy as np

from crossfix.joining.counters import MAX_WINDOW_S, Hearing
from crossfix.joining.levels import LevelJoin
from crossfix.joining.numbering import REORDER_COUNTS
from crossfix.joining.rounds import Round, TagRounds
from crossfix.shared.columns import Columns, even_slices, factorize, run_starts
from crossfix.shared.reports import NO_SEQUENCE, Joined, Reports, join
from crossfix.shared.reports.sequences import COUNTS
from crossfix.shared.site import Site

LEVELS_PER_BATCH = 30_000


@dataclass(frozen=True)
class Keys(Columns):
    """All that joining needs to know of some rows. Every field is (row,)."""

    tag: np.ndarray  # Integer codes.
    sequence: np.ndarray
    time_s: np.ndarray
    anchor: np.ndarray
    kind: np.ndarray  # `Reports.row_kind`

    @staticmethod
    def of(reports: Reports, tag: np.ndarray | None = None) -> "Keys":
        """Take the keys of reports. Codes for the tags (row,) save time."""
        tag = factorize(reports.tag)[1] if tag is None else tag
        return Keys(tag, reports.sequence, reports.time_s, reports.anchor, reports.row_kind.astype(np.int16))


@dataclass(frozen=True)
class Spans(Columns):
    """When, and by whom, each sequence of a tag was heard. Every field is (span,)."""

    tag: np.ndarray  # Integer codes.
    sequence: np.ndarray
    first_s: np.ndarray
    last_s: np.ndarray
    anchors: np.ndarray  # A bit for each anchor. Beyond 63 anchors, several share a bit.

    @staticmethod
    def of(tag: np.ndarray, sequence: np.ndarray, time_s: np.ndarray, anchor: np.ndarray) -> "Spans":
        """Sum up rows (row,), in order of tag and sequence."""
        return Spans(tag, sequence, time_s, time_s, 1 << anchor.astype(np.int64) % 63)._merge_runs().merged()

    def merged(self) -> "Spans":
        """Return one span for each tag and sequence, in their order."""
        return self[np.lexsort((self.sequence, self.tag))]._merge_runs()

    def doubtful_tags(self, site: Site) -> np.ndarray:
        """Return the tags whose sequences cannot be taken at their word. The spans must be merged.

        An ordinary tag's sequences each last a moment and rise with time, and an anchor that hears one mostly hears
        the next.
        """
        prompt_s, after_s = site.joining.prompt_s, np.diff(self.first_s)
        odd = (self.sequence == NO_SEQUENCE) | (self.last_s - self.first_s > prompt_s)
        same_tag = self.tag[1:] == self.tag[:-1]
        odd[1:] |= same_tag & (after_s < -prompt_s)
        apart = same_tag & (after_s < MAX_WINDOW_S) & (self.anchors[1:] & self.anchors[:-1] == 0)
        often_apart = 4 * np.bincount(self.tag[1:], apart) > np.bincount(self.tag[1:], same_tag)
        return np.union1d(self.tag[odd], np.flatnonzero(often_apart))

    def _merge_runs(self) -> "Spans":
        starts = np.flatnonzero(run_starts(self.tag, self.sequence))
        first_s, last_s = np.minimum.reduceat(self.first_s, starts), np.maximum.reduceat(self.last_s, starts)
        anchors = np.bitwise_or.reduceat(self.anchors, starts)
        return Spans(self.tag[starts], self.sequence[starts], first_s, last_s, anchors)


class Numbered(NamedTuple):
    """Which rows make one fix, and what was found on the way."""

    #: (row,): the same for the rows of one fix, and never the same for two fixes of a tag.
    sequence: np.ndarray
    #: (row,): the sequence that the rows of its fix came with, which other fixes may share. Without one, `sequence`.
    given: np.ndarray
    #: (row,): whether its tag's `sequence` is its counter with no more done than unwrapping.
    unwrapped: np.ndarray
    #: By anchor id, the number of reports whose counter was not the other anchors'.
    strays: Counter[str]


def number_fixes(site: Site, keys: Keys) -> Numbered:
    """Find the fixes among rows in any order."""
    numbered = Numbered(keys.sequence.copy(), keys.sequence.copy(), np.ones(len(keys), bool), Counter())
    doubtful = Spans.of(keys.tag, keys.sequence, keys.time_s, keys.anchor).doubtful_tags(site)
    order = np.flatnonzero(np.isin(keys.tag, doubtful))
    order = order[np.lexsort((keys.anchor[order], keys.time_s[order], keys.tag[order]))]
    for rows in np.split(order, np.flatnonzero(np.diff(keys.tag[order])) + 1) if len(order) else ():
        starts = run_starts(keys.time_s[rows], keys.anchor[rows], keys.sequence[rows])
        heads = keys[rows[starts]]
        hearings = list(map(Hearing, heads.time_s.tolist(), heads.anchor.tolist(), heads.sequence.tolist()))
        rounds, rhythms = TagRounds(site.joining).take_all(hearings, heads.kind.tolist())
        sequence_of = _sequences(list(dict.fromkeys(rounds)))
        sequence, counter = np.array([sequence_of[found] for found in rounds]), np.array([r.counter for r in rounds])
        head = starts.cumsum() - 1
        numbered.sequence[rows] = sequence[head]
        counter = np.where(counter == NO_SEQUENCE, heads.sequence, counter)  # A fix of stray anchors alone.
        numbered.given[rows] = np.where(counter == NO_SEQUENCE, sequence, counter)[head]
        restarts = (np.diff(sequence) > COUNTS // 2).any()
        numbered.unwrapped[rows] = not (restarts or any(rhythm.by_time for rhythm in rhythms))
        for rhythm in rhythms:
            numbered.strays.update({site.anchor_ids[anchor]: count for anchor, count in rhythm.strays.items()})
    return numbered


def join_reports(site: Site, reports: Reports) -> Joined:
    """Group rows as anchors reported them into fixes, whether or not they have counters that agree."""
    return Joined.concat(list(joined_in_batches(site, reports)))


def joined_in_batches(site: Site, reports: Reports) -> Iterator[Joined]:
    """Yield what `join_reports` returns, in order of time. Gateways' fixes hold more rows than they were given."""
    loose = reports.is_loose_level
    levels, others = reports[np.flatnonzero(loose)[np.argsort(reports.time_s[loose], kind="stable")]], reports[~loose]
    joined = Joined(others, np.empty(0, int))
    if len(others):
        numbered = number_fixes(site, keys := Keys.of(others))
        joined = join(replace(others, sequence=numbered.given), keys.tag, numbered.sequence)
    if not len(levels):
        yield joined
        return
    time_s, done, pool, numbers = joined.time_s, 0, LevelJoin(), defaultdict[str, Iterator[int]](count)
    for part in even_slices(len(levels), LEVELS_PER_BATCH):
        pool.add(levels[part])
        until_s = levels.time_s[part.stop] if part.stop < len(levels) else np.inf
        parts = []
        if pooled := pool.pop(site, until_s):
            sequence = np.array([next(numbers[tag]) for tag in pooled.tag.tolist()])
            parts.append(Joined(replace(pooled.reports, sequence=sequence[pooled.fix]), pooled.fix))
        start, done = done, int(time_s.searchsorted(until_s))
        if both := Joined.concat([joined[start:done], *parts]):
            yield both.in_order(np.argsort(both.time_s, kind="stable"))


def _sequences(rounds: list[Round]) -> dict[Round, int]:
    """Give a tag's rounds their counters, plus 65,536 for each wrap or restart. One with none takes the next number."""
    sequences: dict[Round, int] = {}
    used, newest, laps = set(), -1, 0
    for found in rounds:
        sequence = newest + 1 if found.counter == NO_SEQUENCE else found.counter + laps * COUNTS
        if sequence in used or (sequence < newest - REORDER_COUNTS and found.counter < COUNTS):
            more = (newest - sequence) // COUNTS + 1
            laps, sequence = laps + more, sequence + more * COUNTS
        sequences[found], newest = sequence, max(newest, sequence)
        used.add(sequence)
    return sequences
