"""The server's end of a walk. There is one walk at a time, which any of the admin's devices can follow."""

import multiprocessing
import threading
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import Any

from crossfix.fusion_server.editing.store import ConflictError
from crossfix.shared.errors import InputError
from crossfix.shared.site import Site
from crossfix.shared.transport.address import BrokerAddress

#: The worker answers within a moment, but its first answer waits for it to start, on a machine that may be busy.
_ANSWER_S = 50.0


class NoWalkError(ConflictError):
    """No walk is under way."""


class WalkDesk:
    """Starts the worker's process, and passes requests on to it from any thread."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._worker: tuple[BaseProcess, Connection] | None = None

    def start(self, site: Site, tag: str, broker: BrokerAddress) -> None:
        """Begin to record a tag."""
        with self._lock:
            if self._worker and self._worker[0].is_alive():
                raise ConflictError("a walk is under way; save it or discard it first")
            self.end()
            context = multiprocessing.get_context("spawn")
            own, theirs = context.Pipe()
            process = context.Process(target=_work, args=(site, tag, broker, theirs), daemon=True)
            with theirs:
                process.start()
            self._worker = process, own

    def ask(self, method: str, *arguments: object) -> Any:
        """Call a method of the `Worker`, and return its result."""
        with self._lock:
            if self._worker is None:
                raise NoWalkError("no walk is under way")
            pipe = self._worker[1]
            try:
                pipe.send((method, *arguments))
                if not pipe.poll(_ANSWER_S):
                    raise TimeoutError
                answer = pipe.recv()
            except (EOFError, OSError) as error:
                self.end()
                raise NoWalkError("the walk has ended") from error
        if isinstance(answer, InputError):
            raise answer
        return answer

    def end(self) -> None:
        """Forget the walk, if there is one."""
        with self._lock:
            if self._worker:
                (process, pipe), self._worker = self._worker, None
                process.kill()
                process.join()
                pipe.close()


def _work(site: Site, tag: str, broker: BrokerAddress, server: Connection) -> None:
    """Import the fits in the worker's process alone."""
    from crossfix.fusion_server.walking.worker import work

    work(site, tag, broker, server)
