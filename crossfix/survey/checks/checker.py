"""The checks as `locate --track` and the server run them, beside an engine."""

import json
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from crossfix.locating.engine import Engine
from crossfix.locating.fixes import Estimates, Fixes
from crossfix.locating.seen import Seen, seen_by
from crossfix.locating.tracking import Tracker, Tracks
from crossfix.locating.trusted import Trusted
from crossfix.radio.learned import Learned
from crossfix.shared.columns import run_starts
from crossfix.shared.reports import Joined
from crossfix.survey.checks.faults import Fault, distrusted_ids, with_new_poses
from crossfix.survey.checks.review import DUE, Reviewer
from crossfix.survey.checks.samples import Sampler
from crossfix.survey.learning.learner import Learner
from crossfix.survey.learning.pace import FIT_S_PER_ANCHOR, is_large, rest_s
from crossfix.survey.learning.sample import Collector, TrafficSample
from crossfix.survey.sightings import sightings_in

#: A lot is the samples that are reviewed together. It spans at least this many fixes, since every fix of a slow tag is
#: a sample, and reviews would cost more than locating.
LOT_FIXES = 24
#: It also spans this long, unless it has this many samples by then. A review costs much the same however large its lot.
LOT_S, FULL_LOT = 2.0, 5 * DUE
#: A recording is cut at least after this many fixes, to see whether there is more to learn.
MOST_BETWEEN_LOOKS = 10_000
#: Batches are located ahead only once this many have gone by with no change that would have wasted that work.
STEADY_BATCHES = 2


class Lot(NamedTuple):
    """Sampled fixes that are reviewed together."""

    fixes: Fixes
    seen: Seen

    def review(self, reviewer: Reviewer, learned: Learned) -> None:
        """Work out what each anchor saw, and have it reviewed. This may take a part of a second."""
        fix, anchor, level_dbm = self.seen.links()
        strongest, loudest = np.lexsort((-level_dbm, fix))[run_starts(fix)], np.full(len(self.fixes), -1)
        loudest[fix[strongest]] = np.where(np.isfinite(level_dbm[strongest]), anchor[strongest], -1)
        if len(sightings := sightings_in(reviewer.site, self.seen, reviewer.arrays)):
            reviewer.review(sightings, loudest, self.fixes.position_m, learned)


class Lots:
    """Gathers samples into lots. This is all of the checks that runs for every batch."""

    def __init__(self, anchors: int) -> None:
        self.sampler = Sampler(anchors)
        self._parts: list[Lot] = []
        self._due = 0

    def gather(self, fixes: Fixes, seen: Seen) -> Iterator[tuple[int, Lot]]:
        """Yield each lot that a batch fills, after the index of the fix that filled it.

        `seen` is of all anchors, trusted or not. A caller that stops early brings the fixes after that index again.
        """
        for index in self.sampler.pick(fixes):
            # Indexing by an array copies, so that a lot does not keep whole batches alive.
            self._parts.append(Lot(fixes[np.array([index])], seen[np.array([index])]))
            brief = abs(fixes.time_s[index] - self._parts[0].fixes.time_s[0]) < LOT_S
            if len(self._parts) >= (FULL_LOT if brief else DUE) and self.sampler.passed >= self._due:
                parts, self._parts, self._due = self._parts, [], self.sampler.passed + LOT_FIXES
                picked, saw = zip(*parts, strict=True)
                yield index, Lot(Fixes.concat(picked), seen.concat(saw))

    def forget(self, tag: str) -> None:
        """Drop a tag's samples from the lot that is being filled."""
        self._parts = [part for part in self._parts if tag not in part.fixes.tag]


class Ahead(NamedTuple):
    """A batch's estimates, if they were made ahead, and how they were asked for."""

    trusted: Trusted
    estimates: Estimates | None
    bearings: bool


def _alike(one: Trusted, other: Trusted) -> bool:
    """Say whether two engines' estimates are the same until they are `revised`."""
    return one is other or (bool(one.distributed) and one.site is other.site)


class RecordingChecks:
    """Tracks a recording as the server would, checking its anchors and learning their errors.

    What is found holds from the fix after those that led to it, however the batches are cut.
    """

    def __init__(self, engine: Engine) -> None:
        site, self.trusted = engine.site, Trusted(engine)
        self._lots, self._reviewer, self._tracker = Lots(len(site.anchors)), Reviewer(site), Tracker(site)
        self._collector, self._learner = Collector(site), Learner(site)
        #: How many fixes with a measurement have gone by, and after how many the learning is next looked at.
        self._passed, self._learning_due = 0, 1
        #: The times of the first fit and of the last large one, and how long the rest after that lasts.
        self._first_fit_s: float | None = None
        self._fitted_s = self._rest_s = 0.0
        self._outdated_ids: list[str] = []
        # The first things that a site learns change every fix but a model's.
        self._steady_batches = STEADY_BATCHES if engine.distributed or not engine.takes_corrections else 0
        #: Each change of the faults that stand, with the time of the fix that led to it.
        self.verdicts: list[tuple[float, tuple[Fault, ...]]] = []

    def locate(self, joined: Joined, *, bearings: bool = False) -> Ahead:
        """Locate a batch as things stand now, if they are likely to stay so. Any thread may do this before `follow`."""
        trusted, steady = self.trusted, self._steady_batches >= STEADY_BATCHES
        return Ahead(trusted, trusted.locate(joined, bearings=bearings) if steady else None, bearings)

    def follow(self, joined: Joined, ahead: Ahead) -> Iterator[tuple[Fixes, Tracks]]:
        """Check and track a batch that `locate` has seen, and yield it in parts: its single fixes and its tracks."""
        before = self.trusted
        reports = joined.reports
        telling = np.bincount(joined.fix, reports.has_range_or_azimuth | reports.has_iq | reports.is_level) > 0
        passed, start = self._passed + (telling & self.trusted.engine.takes_corrections).cumsum(), 0
        while start < len(joined):
            span, trusted = slice(start, int(passed.searchsorted(self._learning_due)) + 1), self.trusted
            part = joined[span]
            if ahead.estimates is not None and _alike(trusted, ahead.trusted):
                found = ahead.estimates[span]
            else:
                found = trusted.locate(part, bearings=ahead.bearings)
            seen = seen_by(trusted, part, found)
            fixes = trusted.revised(Fixes.of(found, part.tag, part.sequence, part.time_s), seen)
            count = self._check(fixes, seen)
            fixes, seen = fixes[:count], trusted.only_trusted(seen[:count])
            tracks = self._tracker.update(fixes, seen, trusted.learned, trusted.site)
            start += count
            if trusted.engine.takes_corrections:
                self._learn(tracks, seen, int(passed[start - 1]))
            yield fixes, tracks
        self._steady_batches = self._steady_batches + 1 if _alike(self.trusted, before) else 0

    def summary(self) -> Iterator[str]:
        """Say of each anchor or pair that was ever blamed what was last found, and what would put it right."""
        first_s: dict[tuple[str, ...], float] = {}
        last: dict[tuple[str, ...], Fault] = {}
        for time_s, faults in self.verdicts:
            for fault in faults:
                first_s.setdefault(fault.anchor_ids, time_s)
                last[fault.anchor_ids] = fault
        for ids, fault in last.items():
            stands = fault in self._reviewer.faults
            until = "" if stands else ", until its new pose was learned" if fault.correction else ", for a while"
            yield f"{fault.message}: left out from time_s {first_s[ids]:.1f}{until}"
            for name, keys in fault.change.items() if stands or fault.correction else ():
                yield f"  in the site file, {name!r} fits " + ", ".join(f"{k} = {json.dumps(keys[k])}" for k in keys)

    def _check(self, fixes: Fixes, seen: Seen) -> int:
        """Review fixes until the trusted anchors change, and return how many were taken."""
        for index, lot in self._lots.gather(fixes, seen):
            before = self._reviewer.faults
            lot.review(self._reviewer, self.trusted.learned)
            if (faults := self._reviewer.faults) != before:
                self.verdicts.append((float(fixes.time_s[index]), faults))
            learned, anew = self.trusted.learned, list[str]()
            if self.trusted.engine.takes_corrections:
                learned, anew = with_new_poses(learned, faults, self.trusted.distrusted_ids)
            if anew:
                self._outdated_ids, self._learner.learned = anew, learned
            if anew or distrusted_ids(faults) != self.trusted.distrusted_ids:
                self.trusted = Trusted(self.trusted.engine, distrusted_ids(faults), learned)
                return index + 1
        return len(fixes)

    def _learn(self, tracks: Tracks, seen: Seen, passed: int) -> None:
        self._collector.take(tracks, seen)
        while self._outdated_ids:  # The fixes that were just taken are from before the verdict too.
            self._collector.forget_anchor(self._outdated_ids.pop())
            self._first_fit_s, self._rest_s = None, 0.0
        self._passed = passed
        if passed >= self._learning_due:
            self._learning_due = passed + min(passed // 4 + 1, MOST_BETWEEN_LOOKS)
            time_s = float(tracks.time_s[-1])
            if abs(time_s - self._fitted_s) >= self._rest_s and (sample := self._collector.due()):
                self._fit(sample, time_s)

    def _fit(self, sample: TrafficSample, time_s: float) -> None:
        self._first_fit_s = time_s if self._first_fit_s is None else self._first_fit_s
        if is_large(sample):
            fit_s = FIT_S_PER_ANCHOR * len(self.trusted.site.anchors)
            self._fitted_s, self._rest_s = time_s, rest_s(abs(time_s - self._first_fit_s), fit_s)
        if self._learner.fit(sample) != self.trusted.learned:
            self.trusted = Trusted(self.trusted.engine, self.trusted.distrusted_ids, self._learner.learned)
