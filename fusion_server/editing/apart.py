"""Doing heavy work, such as reading an uploaded file, in a process of its own.

There it can neither crash the server nor hold up its fixes.
"""

import multiprocessing
import os
import pickle
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import TypeVar

from crossfix.shared.errors import InputError

MAX_READING_S = 50.0
MAX_MEMORY_BYTES = 2 << 30

Result = TypeVar("Result")


def run_apart(work: Callable[[], Result], doing: str = "reading the file", limit_s: float | None = None) -> Result:
    """Return what `work` does, or raise its `InputError`. It and its result must be picklable."""
    limit_s = limit_s or MAX_READING_S
    context = multiprocessing.get_context("spawn")
    results, sender = context.Pipe(duplex=False)
    child = context.Process(target=_run, args=(pickle.dumps(work), doing, sender), daemon=True)
    with results:
        with sender:
            child.start()
        try:
            if not results.poll(limit_s):
                raise InputError(f"{doing} took over {limit_s:g} s; try a simpler one")
            result = results.recv()
        except EOFError as error:
            raise InputError(f"{doing} failed, and the log may say why; is the input damaged?") from error
        finally:
            child.kill()
            child.join()
    if isinstance(result, InputError):
        raise result
    return result


def _give_way() -> None:
    """Let other processes go first, as far as the kernel allows."""
    os.nice(15)
    # A core that runs a process which is only nice counts as busy, so the others would crowd onto the rest.
    with suppress(OSError):
        os.sched_setscheduler(0, os.SCHED_IDLE, os.sched_param(0))
    # Linux shares the processor between sessions before it looks at their processes.
    with suppress(OSError):
        os.setsid()
        Path("/proc/self/autogroup").write_text("19")


def _run(pickled_work: bytes, doing: str, sender: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the server, which ends this process as it stops.
    if sys.platform == "linux":
        _give_way()
    work = pickle.loads(pickled_work)  # Its imports take a second of processor time, so they come after that.
    if sys.platform == "linux":
        import resource

        resource.setrlimit(resource.RLIMIT_DATA, (MAX_MEMORY_BYTES, MAX_MEMORY_BYTES))
    try:
        sender.send(work())
    except InputError as error:
        sender.send(error)
    except MemoryError:
        sender.send(InputError(f"{doing} took over {MAX_MEMORY_BYTES >> 30} GB; try a simpler one"))
