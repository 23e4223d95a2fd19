"""Running an engine over recordings, with their ground truth alongside."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa

from crossfix.locating.engine import Engine
from crossfix.locating.fixes import Estimates, Fixes
from crossfix.locating.tracking import Tracker
from crossfix.shared.errors import InputError
from crossfix.shared.reports import Joined
from crossfix.shared.reports.recording import read_joined
from crossfix.shared.site import Site

#: More would mostly wait for the reader, and for the interpreter's lock.
THREADS = 2


def located(
    engine: Engine, batches: Iterable[Joined], *, track: bool = False, bearings: bool = False
) -> Iterator[tuple[Fixes, np.ndarray]]:
    """Yield every fix of each batch, answered or not and if asked tracked, with its truth (fix, xyz).

    An engine that says what it `needs` is taken at its word: a recording in which no fix has that is refused.
    """
    answered, tracker = False, Tracker(engine.site) if track else None
    for joined, estimates in _ahead(partial(engine.locate, bearings=bearings), batches):
        answered |= bool(estimates.answered.any())
        fixes = Fixes.of(estimates, joined.tag, joined.sequence, joined.time_s)
        # The server has no reports where the anchors run a model, and tracks must be the same as there.
        yield tracker.update(fixes, None if engine.distributed else joined) if tracker else fixes, joined.truth_m
    if not answered and engine.needs:
        hint = (
            ". For ranges or angles, take `model` out of the site file"
            if engine.bundle_id and engine.site.model
            else ""
        )
        raise InputError(f"no fix in the recording has what the {engine.name} engine needs: {engine.needs}{hint}")


def _ahead(locate: Callable[[Joined], Estimates], batches: Iterable[Joined]) -> Iterator[tuple[Joined, Estimates]]:
    """Locate a few batches at once, while the next is being read. `Executor.map` would read them all first."""
    pending: deque[tuple[Joined, Future[Estimates]]] = deque()
    with ThreadPoolExecutor(THREADS) as pool:
        for joined in batches:
            pending.append((joined, pool.submit(locate, joined)))
            if len(pending) > THREADS:
                yield pending[0][0], pending.popleft()[1].result()
        yield from ((joined, future.result()) for joined, future in pending)


def located_files(
    engine: Engine, recordings: Iterable[Path], *, track: bool = False, bearings: bool = False
) -> Iterator[tuple[Fixes, np.ndarray]]:
    """Stream recordings through `located`. Tracks start afresh with each file."""
    for path in recordings:
        yield from located(engine, read_joined(engine.site, path), track=track, bearings=bearings)


def answers(site: Site, fixes: Fixes) -> pa.Table:
    """Return the answered fixes as the table that `crossfix locate` writes. A site with `[tags]` adds `name`."""
    columns = fixes[fixes.answered].table(site.building)
    texts = {"tag": columns["tag"], "floor": columns["floor"]}
    if site.tags:
        texts["name"] = np.array(list(map(site.tags.get, columns["tag"].tolist())), object)
    return pa.table(columns | {name: pa.array(column, pa.string()) for name, column in texts.items()})
