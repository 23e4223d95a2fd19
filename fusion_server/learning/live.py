"""Learning on a running server. The fusion thread only picks samples; they are fitted elsewhere."""

import logging
import math
import threading
import time
from collections.abc import Callable, Collection
from dataclasses import replace
from functools import partial

from crossfix.fusion_server.editing.apart import run_apart
from crossfix.fusion_server.learning.keeper import KnowledgeKeeper, Standing
from crossfix.locating.engine import Engine
from crossfix.locating.fixes import Fixes
from crossfix.locating.seen import Seen
from crossfix.radio.learned import Learned
from crossfix.shared.site import Site
from crossfix.survey.checks.faults import Fault, distrusted_ids, with_new_poses
from crossfix.survey.learning.learner import Learner
from crossfix.survey.learning.pace import is_large, rest_s
from crossfix.survey.learning.sample import Collector, TrafficSample

log = logging.getLogger(__name__)

MAX_FIT_S = 1200.0


class LiveLearning:
    """The fusion thread calls its methods. `now_s` is monotonic."""

    def __init__(self, keeper: KnowledgeKeeper, utc_s: Callable[[], float]) -> None:
        self._keeper, self._utc_s = keeper, utc_s
        self._collector, self._start = Collector(keeper.standing.engine.site), -1
        self._fitting: threading.Thread | None = None
        self._started_s, self._resting_until_s = 0.0, -math.inf
        self._failed = self._closed = False
        self._left_out = frozenset[str]()

    @property
    def learned(self) -> Learned:
        """What is known now. It is replaced and never changed."""
        return self._keeper.standing.knowledge.learned

    def reconfigure(self, site: Site, engine: Engine) -> None:
        """Take another revision."""
        self._keeper.reconfigure(site, engine)

    def take(self, tracks: Fixes, seen: Seen, now_s: float) -> None:
        """Sample tracked packets, with what the trusted anchors saw of them."""
        is_idle = not (self._fitting and self._fitting.is_alive())  # Read first, so that its outcome is in `standing`.
        standing = self._keeper.standing
        if not (self._keeper.fits and standing.engine.takes_corrections):
            return
        if standing.start != self._start:
            self._collector, self._start = Collector(standing.engine.site, standing.knowledge.sample), standing.start
            self._started_s, self._resting_until_s = now_s, -math.inf
        self._collector.take(tracks, seen)
        if is_idle and now_s >= self._resting_until_s and (sample := self._collector.due()):
            # A daemon, so that a server which is told to stop does not wait for it.
            self._fitting = threading.Thread(target=self._fit, args=[standing, sample, now_s], name="fit", daemon=True)
            self._fitting.start()

    def relearn(self, faults: Collection[Fault]) -> None:
        """Drop what faulty anchors have measured, and go on from the new poses that the checks find for them."""
        standing = self._keeper.standing
        # After a reset or an edit, the collector is outdated until `take` has replaced it.
        if self._keeper.fits and standing.engine.takes_corrections and standing.start == self._start:
            learned, anew = with_new_poses(standing.knowledge.learned, faults, self._left_out)
            self._left_out = distrusted_ids(faults)
            for name in anew:
                self._collector.forget_anchor(name)
            if anew:
                after = replace(standing.knowledge, learned=learned, sample=self._collector.sample())
                self._keeper.take_up(standing.knowledge, after)

    def wait(self) -> None:
        """Wait for the fit that is under way."""
        if self._fitting:
            self._fitting.join()

    def forget(self, tag: str) -> None:
        """Drop what is held under a tag's id."""
        self._collector.sampler.forget(tag)
        self._collector.levels.sampler.forget(tag)

    def close(self) -> None:
        """Give up the fit that is under way."""
        self._closed = True
        self._keeper.close()

    def _fit(self, standing: Standing, sample: TrafficSample, now_s: float) -> None:
        before, site, began_s = standing.knowledge, standing.engine.site, time.monotonic()
        try:
            if is_large(sample):  # A small one takes less time than a process needs to start.
                # A copy of the site, since other threads add to what this one has cached.
                fit = partial(Learner(site.changed(), before.learned).fit, sample)
                learned = run_apart(fit, "learning from the traffic", MAX_FIT_S)
            else:
                learned = Learner(site, before.learned).fit(sample)
            if not self._closed and self._keeper.take_up(before, before.after_fit(learned, sample, self._utc_s())):
                self._keeper.synchronise()
                if learned.corrections and not before.learned.corrections:
                    log.info("the traffic has shown corrections for %d anchors", len(learned.corrections))
        except Exception:  # Positions go on with what was known.
            if not (self._failed or self._closed):
                log.exception("learning from the traffic failed; please report this")
            self._failed = True
        if is_large(sample) and standing.start == self._keeper.standing.start:
            self._resting_until_s = now_s + rest_s(now_s - self._started_s, time.monotonic() - began_s)
