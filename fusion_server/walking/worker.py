"""The process that records a walk and fits it, so that neither can hold up the server's fixes.

The recording is only ever in this process's memory, and ends with it.
"""

import logging
import os
import signal
import time
from concurrent.futures import Future, ThreadPoolExecutor
from multiprocessing.connection import Connection
from typing import Any

from crossfix.fusion_server.walking.outcome import Outcome, outcome_of
from crossfix.fusion_server.walking.recording import WalkRecording
from crossfix.fusion_server.walking.tap import POLL_S, Tap
from crossfix.shared.errors import InputError
from crossfix.shared.site import Site
from crossfix.shared.transport.address import BrokerAddress

log = logging.getLogger(__name__)

#: A walk that is neither saved nor discarded is forgotten after this long.
MAX_AGE_S = 2 * 3600.0


class WalkFitter:
    """Records until it is asked to fit. Its public methods but `listen` are the requests that the server may make."""

    def __init__(self, site: Site, tag: str, broker: BrokerAddress) -> None:
        self._recording, self._tap = WalkRecording(site, tag), Tap(site, broker)
        self._fitting: Future[Outcome] | None = None
        self._fitter = ThreadPoolExecutor(1)

    def listen(self) -> None:
        """Take a moment's reports. While there is a fit, the anchors are not asked for any."""
        if self._fitting:
            self._tap.connection.poll(POLL_S)
        else:
            self._recording.hear(self._tap.poll()[0])

    def state(self) -> dict[str, Any]:
        """Describe the walk. Its `stage` is "recording", "fitting", "fitted" or "failed"."""
        state = {**self._recording.progress(self._tap.now_s()), "problem": self._tap.connection.problem}
        if self._fitting is None or not self._fitting.done():
            return state | {"stage": "fitting" if self._fitting else "recording"}
        if (error := self._fitting.exception()) is None:
            return state | {"stage": "fitted", "report": self._fitting.result().report}
        problem = str(error) if isinstance(error, InputError) else "the fit failed; the server's log says why"
        return state | {"stage": "failed", "problem": problem}

    def stand(self, position_m: tuple[float, float, float]) -> None:
        """See `Recording.stand`."""
        if self._fitting:
            raise InputError("go on recording first")
        self._recording.stand(position_m, self._tap.now_s())

    def drop_point(self) -> None:
        """See `Recording.drop_point`."""
        self._recording.drop_point()

    def fit(self, site: Site) -> None:
        """Stop recording, and start to calibrate the site as it now is."""
        joined = self._recording.fixes(site)
        self.resume()
        self._fitting = self._fitter.submit(outcome_of, site, joined)
        self._fitting.add_done_callback(_log_failure)

    def resume(self) -> None:
        """Drop the last fit, and record more."""
        if self._fitting and not self._fitting.done():
            raise InputError("a fit is under way")
        self._fitting = None

    def outcome(self) -> Outcome:
        """Return the finished fit."""
        if self._fitting is None or not self._fitting.done() or self._fitting.exception():
            raise InputError("there is no finished fit to save")
        return self._fitting.result()


def _log_failure(fitting: Future[Outcome]) -> None:
    if (error := fitting.exception()) and not isinstance(error, InputError):
        log.error("the fit of a walk failed", exc_info=error)


def work(site: Site, tag: str, broker: BrokerAddress, server: Connection) -> None:
    """Answer each request (method, *arguments) with its result or its `InputError`, until the server has gone."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the server, which then ends this process.
    if hasattr(os, "nice"):
        os.nice(5)
    worker, end_s = WalkFitter(site, tag, broker), time.monotonic() + MAX_AGE_S
    while time.monotonic() < end_s:
        worker.listen()
        while server.poll():
            try:
                method, *arguments = server.recv()
                server.send(getattr(worker, method)(*arguments))
            except InputError as error:
                server.send(InputError(str(error)))
            except (EOFError, OSError):
                os._exit(0)
    os._exit(0)  # A plain return would wait for a fit that nobody wants.
