"""The anchors' checks on a running server. The fusion thread only picks samples; another thread reviews them."""

import logging
import math
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial

from crossfix.locating.engine import Engine
from crossfix.locating.fixes import Fixes
from crossfix.locating.seen import Seen
from crossfix.locating.trusted import Trusted
from crossfix.radio.learned import Learned
from crossfix.shared.site import Site
from crossfix.survey.checks.checker import Lot, Lots
from crossfix.survey.checks.faults import Fault, distrusted_ids
from crossfix.survey.checks.review import Reviewer

log = logging.getLogger(__name__)

#: While this many lots wait for their review, new ones are passed over.
MAX_WAITING = 64
RECENT_LOTS = 4
#: Reviews hold the interpreter, so the time that they take is lost to fixes. They may use this share of it, and save up
#: this many seconds for the naming of a fault. Lots that come once that is spent are passed over.
TIME_SHARE, MOST_SAVED_S = 0.04, 5.0


class LiveChecks:
    """The fusion thread calls its methods. Any thread may read `faults`, which is replaced and never changed."""

    def __init__(self, site: Site, engine: Engine, learned: Learned) -> None:
        #: By the id of each anchor that is not trusted, what is wrong with it.
        self.faults: dict[str, Fault] = {}
        self.trusted = Trusted(engine, learned=learned)
        #: The latest lots, which hold what all anchors measured, trusted or not.
        self.recent: deque[Lot] = deque(maxlen=RECENT_LOTS)
        self._site, self._lots, self._reviewer = site, Lots(len(site.anchors)), Reviewer(engine.site)
        self._thread = ThreadPoolExecutor(1, "anchor checks")
        self._waiting: deque[Future[None]] = deque()
        self._failed = False
        self._saved_s, self._earned_until_s = MOST_SAVED_S, math.inf

    def reconfigure(self, site: Site, engine: Engine, learned: Learned) -> None:
        """Take another revision. An anchor whose pose or calibration it changes is trusted again, and judged anew."""
        before, self._site = self._site, site
        standing = tuple(
            fault
            for fault in self._reviewer.faults
            if all(site.geometry.get(name) == before.geometry[name] for name in fault.anchor_ids)
        )
        if _basis(site, engine) != _basis(before, self.trusted.engine):
            self._lots, self._reviewer = Lots(len(site.anchors)), Reviewer(engine.site, standing)
            self.recent = deque(maxlen=RECENT_LOTS)
        self.trusted = Trusted(engine, self.trusted.distrusted_ids, learned)
        self.take_verdicts(learned)

    def screen(self, fixes: Fixes, seen: Seen) -> tuple[Fixes, Seen]:
        """Sample a batch that `trusted` has solved, and return it with nothing that a distrusted anchor measured."""
        trusted = self.trusted
        fixes = trusted.revised(fixes, seen)
        # During a change of model, the fixes of the earlier one are of another kind.
        if seen.from_model == bool(trusted.distributed):
            for _, lot in self._lots.gather(fixes, seen):
                self.recent.append(lot)
                while self._waiting and self._waiting[0].done():
                    self._waiting.popleft()
                if len(self._waiting) < MAX_WAITING:
                    self._waiting.append(self._thread.submit(self._review, lot, self._reviewer))
        return fixes, trusted.only_trusted(seen)

    def take_verdicts(self, learned: Learned) -> bool:
        """Bring `faults` and `trusted` up to date with the reviews and the learning. Say if `trusted` changed."""
        found = self._reviewer.faults
        faults = {name: fault for fault in found for name in fault.anchor_ids}
        for fault in found:
            known = self.faults.get(fault.anchor_ids[0])
            if known is None or (known.kind, known.anchor_ids) != (fault.kind, fault.anchor_ids):
                log.warning("not trusted: %s", fault.message)
        for name in self.faults.keys() - faults.keys():
            log.info("anchor %r is trusted again", name)
        self.faults = faults
        if distrusted_ids(found) == self.trusted.distrusted_ids and learned is self.trusted.learned:
            return False
        self.trusted = Trusted(self.trusted.engine, distrusted_ids(found), learned)
        return True

    def wait(self) -> None:
        """Wait until every lot so far has been reviewed."""
        while self._waiting:
            self._waiting.popleft().result()

    def forget(self, tag: str) -> None:
        """Drop what is held under a tag's id."""
        self._lots.sampler.forget(tag)
        self.recent = deque((lot for lot in self.recent if tag not in lot.fixes.tag), RECENT_LOTS)
        self._lots.forget(tag)

    def close(self) -> None:
        """Give up the reviews that still wait."""
        self._thread.shutdown(wait=False, cancel_futures=True)

    def _review(self, lot: Lot, reviewer: Reviewer) -> None:
        time_s = float(lot.fixes.time_s[-1])
        earned_s, self._earned_until_s = TIME_SHARE * max(time_s - self._earned_until_s, 0), time_s
        self._saved_s = min(self._saved_s + earned_s, MOST_SAVED_S)
        if reviewer is self._reviewer and self._saved_s > 0:
            self._guarded(partial(lot.review, reviewer, self.trusted.learned))

    def _guarded(self, work: Callable[[], None]) -> None:
        started_s = time.thread_time()
        try:
            work()
        except Exception:  # Positions go on without its outcome.
            if not self._failed:
                log.exception("a check of the anchors failed; please report this")
            self._failed = True
        self._saved_s -= time.thread_time() - started_s


def _basis(site: Site, engine: Engine) -> tuple[object, ...]:
    """Return what samples depend on. A change of zones or of names keeps them."""
    return site.geometry_id, site.area, site.floors, site.walls, site.materials, site.error_model, engine.bundle_id
