"""Deciding, as samples come, which anchors are at fault and which have been mended."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import combinations, pairwise

import numpy as np
from scipy.spatial.transform import Rotation

from crossfix.locating.likelihood.engine import LikelihoodEngine
from crossfix.radio.iq import IqKind
from crossfix.radio.learned import Learned
from crossfix.radio.links import medians
from crossfix.shared.site import Site
from crossfix.survey.checks import naming
from crossfix.survey.checks.changes import FROZEN, NOISY, sound_log_prior, turn_square
from crossfix.survey.checks.evidence import Beliefs, Comparison, in_view
from crossfix.survey.checks.faults import Fault
from crossfix.survey.checks.samples import CheckedFix, CheckedFixes, as_reports
from crossfix.survey.checks.sequential import WINDOWS, Windows, threshold
from crossfix.survey.sightings import Sightings

#: An anchor keeps this many samples, and is tested after this many new ones.
KEPT, DUE = 160, 8
#: A new sample replaces an older one in the same cell of this size, so that tags at rest cannot crowd out the others.
CELL_M = (0.25, 0.25, 2.0)
#: The least and the largest scale of sound anchors' errors, for each column of `Sightings.values`, unless the site has
#: learned of larger ones. Evidence is worked out anew when a scale has changed by this factor.
LEAST_SCALE, LARGEST_SCALE, STALE_FACTOR = np.array([0.035] * 4 + [0.1]), np.array([0.12] * 4 + [0.4]), 1.25
#: One explanation is taken over another if its log odds are higher by this much, and by this factor.
LEAD, LEAD_FACTOR = 4.0, 1.4
#: A swap is sought with this many of the anchors nearest to the tags, and tried among this many suspects.
PARTNERS, SUSPECTS = 16, 4
#: A fault is named again after `RENAMED_AFTER` samples, and then after twice as many each time. From `RELEARNED_AFTER`
#: on, its new pose is handed to the site's learning.
RENAMED_AFTER, RELEARNED_AFTER = 20, 320


@dataclass
class _Entry:
    """One anchor's sighting of a sample, with what it says under the beliefs of some `version`."""

    sample: CheckedFix
    link: int
    version: int = -1
    #: The sighting's values, its place, its error sizes and its evidence, as `Windows.of` and `Comparison` have them.
    columns: tuple[np.ndarray, ...] = ()


@dataclass
class _Record:
    """What is kept of one anchor."""

    entries: dict[tuple[int, ...], _Entry] = field(default_factory=dict)  # By cell, the oldest first.
    seen: int = 0
    due: int = 2 * DUE
    #: While it is at fault, all of its entries are of the fault, and this is what was known of it before.
    log_prior: np.ndarray | None = None
    #: The change that it is blamed for, and when that is next named.
    blamed_for: int = NOISY
    renaming_due: int = RENAMED_AFTER

    def newest(self, count: int = KEPT) -> list[_Entry]:
        return list(reversed(self.entries.values()))[:count]


class Reviewer:
    """Keeps each anchor's samples under one site file. It has no clock, and is for one thread at a time."""

    def __init__(self, site: Site, faults: tuple[Fault, ...] = ()) -> None:
        self.site, self.faults, self._learned = site, faults, Learned(site.error_model)
        self._beliefs = Beliefs.of(site, self._learned, LARGEST_SCALE)
        self._turn_squares: dict[int, float] = {}
        self._records: dict[int, _Record] = defaultdict(_Record)
        #: (anchor, 5): the median size of each one's errors.
        self._error_sizes = np.full((len(site.anchors), 5), np.nan)
        #: (anchor,): the number of the first sample in which each may help to judge the others.
        self._sound_from = np.zeros(len(site.anchors), int)
        self._count = self._version = self._examined = 0
        #: Whether the typical anchor errs more than a sound one can.
        self._all_disagree = False

    def review(self, sightings: Sightings, loudest: np.ndarray, position_m: np.ndarray, learned: Learned) -> None:
        """Take some uncorrected samples, with what `CheckedFix` holds of each (fix, ...), and update `faults`."""
        self._believe(learned)
        self._keep(sightings[np.argsort(sightings.fix, kind="stable")], loudest, position_m)
        records = self._records.items()
        due = [anchor for anchor, record in records if record.seen >= record.due and len(record.entries) >= WINDOWS[0]]
        if not due:
            return
        self._rescale(due)
        tests = self._tests(due)
        for anchor in due:
            self._records[anchor].due = self._records[anchor].seen + DUE
        for fault in self.faults:
            if own := [anchor for anchor in self._anchors_of([fault]) if anchor in due and len(tests[anchor].lengths)]:
                self._reconsider(fault, own[0], tests[own[0]])
                due = [anchor for anchor in due if anchor not in self._anchors_of([fault])]
        if sound := [a for a in due if len(tests[a].lengths) and a not in self._anchors_of(self.faults)]:
            self._examine(max(sound, key=lambda anchor: tests[anchor].doubt))

    def _believe(self, learned: Learned) -> None:
        if learned is not self._learned:
            before, self._learned = self._beliefs, learned
            self._beliefs = after = Beliefs.of(self.site, learned, before.scale)
            self._version += not all(map(np.array_equal, before[1:4], after[1:4]))

    def _keep(self, sightings: Sightings, loudest: np.ndarray, position_m: np.ndarray) -> None:
        site, position_m = self.site, position_m.copy()
        # A fix with no position may be a fault's doing. It gets the one that all anchors suggest, or one by an anchor.
        if len(lost := sightings[np.isnan(position_m[sightings.fix, 0])]):
            ahead_m = (site.positions_m + site.rotations[:, :, 0])[lost.anchor]
            position_m[lost.fix] = ahead_m.clip(*site.building.tag_box_m)
            found = self._engine.locate(as_reports(site, self._beliefs.corrected(lost)))
            position_m[np.unique(lost.fix)[found.answered]] = found.position_m[found.answered]
        clear = self._beliefs.clear_chances(sightings, position_m, loudest)
        judging = in_view(sightings, clear)
        for fix, bounds in enumerate(pairwise(sightings.fix.searchsorted(np.arange(len(loudest) + 1)))):
            own = sightings[rows := np.arange(*bounds)]
            if len(set(own.anchor.tolist())) < 2:
                continue
            self._count += 1
            sample = CheckedFix(self._count, own, clear[rows], int(loudest[fix]), position_m[fix])
            cell = tuple((position_m[fix] // CELL_M).astype(int).tolist())
            for link in np.flatnonzero(judging[rows]).tolist():
                record = self._records[int(own.anchor[link])]
                record.entries.pop(cell, None)
                record.entries[cell], record.seen = _Entry(sample, link), record.seen + 1
                if len(record.entries) > KEPT:
                    del record.entries[next(iter(record.entries))]

    def _rescale(self, anchors: list[int]) -> None:
        """Take the scale of the errors from the typical anchor, so that a faulty one has little say."""
        for anchor, (_, _, sizes, _) in self._columns(anchors).items():
            self._error_sizes[anchor] = _column_medians(sizes)
        model = self._beliefs.model
        learned = np.array([0, 0, *np.radians([model.azimuth_deg, model.elevation_deg]), model.range_m])
        typical = _column_medians(np.delete(self._error_sizes, self._anchors_of(self.faults), axis=0))
        scale = np.fmin(typical / 0.74, np.maximum(LARGEST_SCALE, 2 * learned))  # The median of |t| is 0.74.
        self._all_disagree = bool((typical / 0.74 > LARGEST_SCALE).any())
        scale = np.where(np.isnan(typical), self._beliefs.scale, np.maximum(scale, np.maximum(LEAST_SCALE, learned)))
        if np.abs(np.log(scale / self._beliefs.scale)).max() > np.log(STALE_FACTOR):
            self._beliefs, self._version = self._beliefs._replace(scale=scale), self._version + 1

    def _tests(self, anchors: Collection[int]) -> dict[int, Windows]:
        tests = {}
        for anchor, (values, place_m, _, evidence) in self._columns(anchors).items():
            self._turn_squares.pop(anchor, None)
            if (log_prior := self._records[anchor].log_prior) is None:
                log_prior = sound_log_prior([*self._turn_squares.values()])
            test = tests[anchor] = Windows.of(evidence, values, place_m, log_prior)
            if len(test.lengths) and anchor not in self._anchors_of(self.faults):
                turn = Rotation.from_matrix(self._beliefs.rotations[anchor] @ self.site.rotations[anchor].T)
                self._turn_squares[anchor] = turn_square(test.log_ratio[-1], turn.as_rotvec(degrees=True)[2])
        return tests

    def _columns(self, anchors: Collection[int]) -> dict[int, list[np.ndarray]]:
        """Return each anchor's `_Entry.columns`, the newest first. Those that are out of date are worked out."""
        entries = {anchor: self._records[anchor].newest() for anchor in anchors}
        if stale := [entry for own in entries.values() for entry in own if entry.version != self._version]:
            seen = self._held_out(stale, self._beliefs)
            columns = zip(seen.sightings.values, seen.place_m, seen.error_sizes(), seen.evidence(), strict=True)
            for entry, own in zip(stale, columns, strict=True):
                entry.version, entry.columns = self._version, tuple(map(np.copy, own))
        return {
            anchor: [*map(np.array, zip(*(entry.columns for entry in own), strict=True))]
            for anchor, own in entries.items()
            if own
        }

    def _held_out(self, entries: list[_Entry], beliefs: Beliefs) -> Comparison:
        """Set each entry against where the other anchors put its tag: those trusted, and those of the same fault."""
        batch = CheckedFixes.of([entry.sample for entry in entries])
        sightings, fix, anchor = beliefs.corrected(batch.sightings), batch.sightings.fix, batch.sightings.anchor
        own = fix.searchsorted(range(len(entries))) + np.array([entry.link for entry in entries], int)
        group = np.zeros(len(self.site.anchors), int)
        for number, fault in enumerate(self.faults, 1):
            group[self._anchors_of([fault])] = number
        judged = anchor[own][fix]
        counts = (anchor != judged) & ((group[anchor] == 0) | (group[anchor] == group[judged]))
        counts &= batch.number[fix] >= self._sound_from[anchor]
        others = Comparison.fitted(beliefs, sightings[counts], batch.clear[counts], batch.position_m)
        return replace(others, sightings=sightings[own], clear=batch.clear[own])

    def _reconsider(self, fault: Fault, anchor: int, test: Windows) -> None:
        """Trust a fault's anchors again if their latest sightings refute it and show no other, or else name it anew."""
        record = self._records[anchor]
        refuted = test.log_ratio[:, [record.blamed_for, NOISY]].max(axis=1) < -LEAD
        if (refuted & (np.maximum.accumulate(test.log_odds.max(axis=1)) < LEAD)).any():
            self._replace([fault], None)
            for each in self._anchors_of([fault]):
                self._records[each], self._sound_from[each] = _Record(), self._count + 1
        elif record.seen >= record.renaming_due:
            record.renaming_due = record.seen + min(record.seen, RELEARNED_AFTER)
            if test.doubt >= LEAD:
                self._name(anchor, test, test.likeliest[0], fault)

    def _examine(self, anchor: int) -> None:
        """Act on the test of the anchor that looks worst.

        A swap puts the tags in wrong places, where no one anchor stands out. So swaps are also tried on part of an
        alarm, and ever more seldom while all anchors disagree.
        """
        test, waited = self._tests([anchor])[anchor], self._count - self._examined
        least, stray = threshold(self._records[anchor].seen), test.log_ratio[:, NOISY].max(initial=0)
        if test.doubt >= least or (stray >= least / 3 and waited >= 2 * DUE):
            window = test.likeliest[0]
        elif self._all_disagree and waited >= min(self._examined, RELEARNED_AFTER) and len(test.lengths):
            window = int(np.abs(test.lengths - WINDOWS[3]).argmin())
        else:
            return
        self._examined = self._count
        self._name(anchor, test, window, None)

    def _name(self, anchor: int, test: Windows, window: int, earlier: Fault | None) -> None:
        """Blame an anchor or a swapped pair for what a window shows, if that is beyond doubt."""
        record, name, change = self._records[anchor], self.site.anchor_ids[anchor], int(test.log_odds[window].argmax())
        entries, distrusted = record.newest(test.lengths[window]), self._anchors_of(self.faults)
        weight, seen = test.weight[window, : len(entries)], self._held_out(entries, self._beliefs)
        batch = CheckedFixes.of([entry.sample for entry in entries])
        rivals = self._tests(set(batch.sightings.anchor.tolist()).difference([anchor], distrusted))
        alone = max(test.log_ratio[window, change] - test.log_ratio[window, 0], 0)
        if change != FROZEN and (pairs := self._swaps(anchor, rivals, batch, seen, weight, alone)):
            fault = naming.swapped(self.site, pairs)
        elif earlier.kind == "swapped" if earlier else not self._stands_out(anchor, test, entries, rivals):
            return
        elif change == FROZEN:
            fault = Fault("frozen", (name,), f"anchor {name!r} reports the same wherever the tags are")
        elif change == NOISY:
            fault = Fault("noisy", (name,), f"anchor {name!r} reports what has nothing to do with where the tags are")
        else:
            fault = naming.changed_pose(self._beliefs, anchor, naming.refined(seen, weight), offered=bool(earlier))
            fault = fault if record.seen >= RELEARNED_AFTER else replace(fault, correction=None)
        for each in set(self._anchors_of([fault])).difference(distrusted):
            self._records[each] = _Record(log_prior=test.before[window] if each == anchor else None)
        self._records[anchor].blamed_for = change if fault.kind in ("knocked", "moved") else NOISY
        self._replace([other for other in self.faults if {*other.anchor_ids} & {*fault.anchor_ids}], fault)

    def _stands_out(self, anchor: int, test: Windows, entries: list[_Entry], rivals: dict[int, Windows]) -> bool:
        """Say whether an anchor raises an alarm that no rival's fault, or slight error, could be the cause of."""
        (window, change), least = test.likeliest, threshold(self._records[anchor].seen)
        if test.doubt < least or change == FROZEN or not rivals:
            return test.doubt >= least
        if not _leads(test.doubt, max(each.doubt for each in rivals.values())):
            return False
        rival = max(rivals, key=lambda other: rivals[other].usual)
        seen = self._held_out(entries, self._beliefs.changed(rival, rivals[rival].usual[1]))
        again = Windows.of(seen.evidence(), seen.sightings.values, seen.place_m, test.before[window])
        return again.doubt >= least - LEAD

    def _swaps(
        self,
        anchor: int,
        rivals: dict[int, Windows],
        batch: CheckedFixes,
        seen: Comparison,
        weight: np.ndarray,
        alone: float,
    ) -> list[tuple[int, int]]:
        """Return the pair whose swap explains some samples better than a fault `alone`, or two that do so alike.

        In a symmetric room, swapping one pair fits as well as swapping the other and turning the world round.
        """
        near = np.linalg.norm(self.site.positions_m - np.median(seen.position_m, axis=0), axis=1).argsort()[:PARTNERS]
        partner = naming.likeliest_partner(seen, weight, [other for other in near.tolist() if other != anchor])
        blamed = np.intersect1d(self._anchors_of(self.faults), batch.sightings.anchor).tolist()
        suspects = list(
            dict.fromkeys([anchor, partner, *blamed, *sorted(rivals, key=lambda other: -rivals[other].doubt)])
        )[:SUSPECTS]
        gains = naming.swap_gains(self._beliefs, self._engine, batch, weight, combinations(sorted(suspects), 2))
        best, *rest = sorted(gains, key=lambda pair: -gains[pair])
        if gains[best] < max(alone + LEAD, 2 * threshold(self._records[anchor].seen)):
            return []
        return [best, *(pair for pair in rest[:1] if not {*pair} & {*best} and not _leads(gains[best], gains[pair]))]

    def _replace(self, gone: list[Fault], fault: Fault | None) -> None:
        before = set(self._anchors_of(self.faults))
        self.faults = (*(other for other in self.faults if other not in gone), *filter(None, [fault]))
        self._version += before != set(self._anchors_of(self.faults))

    def _anchors_of(self, faults: Iterable[Fault]) -> list[int]:
        return [self.site.anchor_index[name] for fault in faults for name in fault.anchor_ids]

    @cached_property
    def arrays(self) -> IqKind:
        """What turns this site's IQ into sightings."""
        return IqKind(self.site)

    @cached_property
    def _engine(self) -> LikelihoodEngine:
        """An engine without a prior, which would hide a tag's being placed where none goes."""
        return LikelihoodEngine(self.site.changed(prior=None) if self.site.prior else self.site)


def _leads(log_odds: float, other: float) -> bool:
    return log_odds >= max(other + LEAD, other * LEAD_FACTOR)


def _column_medians(values: np.ndarray) -> np.ndarray:
    return medians(values.ravel(), np.tile(np.arange(5), len(values)), 5)
