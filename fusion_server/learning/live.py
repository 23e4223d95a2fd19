"""Learning on a running server. The fusion thread only picks samples; they are fitted elsewhere."""

import logging
from concurrent.futures import Future, ThreadPoolExecutor, wait

from crossfix.locating.engine import Engine
from crossfix.locating.fixes import Fixes
from crossfix.radio.learned import Learned
from crossfix.shared.reports import Joined
from crossfix.shared.site import Site
from crossfix.survey.learning.learner import Learner
from crossfix.survey.learning.sample import Collector

log = logging.getLogger(__name__)


class LiveLearning:
    """The fusion thread calls its methods."""

    def __init__(self, site: Site, engine: Engine) -> None:
        self._thread = ThreadPoolExecutor(1, "learning")
        self._fitting: Future[None] | None = None
        self._basis: tuple[object, ...] = ()
        self._failed = False
        self.reconfigure(site, engine)

    @property
    def learned(self) -> Learned:
        """What is known now. It is replaced and never changed."""
        return self._learner.learned

    def reconfigure(self, site: Site, engine: Engine) -> None:
        """Take another revision. A change of zones or of names keeps what was learned."""
        basis = site.geometry_id, site.area, site.floors, site.walls, site.materials, site.error_model, engine.bundle_id
        if basis != self._basis:
            self._basis, self._collector, self._learner = basis, Collector(site), Learner(engine.site)

    def take(self, tracks: Fixes, joined: Joined | None) -> None:
        """Sample tracked packets, with the reports of the trusted anchors."""
        if joined is None or not joined.reports.has_range_or_azimuth.any():
            return
        self._collector.take(tracks, joined)
        if (self._fitting is None or self._fitting.done()) and (cells := self._collector.due()):
            self._fitting = self._thread.submit(self._learner.fit, cells)
            self._fitting.add_done_callback(self._note_failure)

    def wait(self) -> None:
        """Wait for the fit that is under way."""
        wait([self._fitting] if self._fitting else [])

    def forget(self, tag: str) -> None:
        """Drop what is held under a tag's id."""
        self._collector.sampler.forget(tag)

    def close(self) -> None:
        """Give up the fit that is under way."""
        self._thread.shutdown(wait=False, cancel_futures=True)

    def _note_failure(self, fitting: Future[None]) -> None:
        if not self._failed and not fitting.cancelled() and (error := fitting.exception()):
            self._failed = True
            log.error("learning from the traffic failed; please report this", exc_info=error)
