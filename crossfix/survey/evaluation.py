"""Running an engine over recordings, with their ground truth alongside."""

import logging
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import TypeVar

import numpy as np
import pyarrow as pa

from crossfix.joining.recordings import read_joined
from crossfix.locating.engine import Engine
from crossfix.locating.fixes import Fixes
from crossfix.locating.tracking import Tracks
from crossfix.shared.errors import InputError
from crossfix.shared.reports import Joined
from crossfix.shared.site import Site

#: More would mostly wait for the reader, and for the interpreter's lock.
THREADS = 2
#: A batch has a fixed cost for each anchor. So small ones are joined, up to this many fixes for each, or this many
#: rows.
FIXES_PER_ANCHOR, ROWS_PER_BATCH = 4, 250_000

Result = TypeVar("Result")
log = logging.getLogger(__name__)


def located(
    engine: Engine, batches: Iterable[Joined], *, track: bool = False, bearings: bool = False
) -> Iterator[tuple[Fixes, np.ndarray]]:
    """Yield every fix of some batches, answered or not and if asked tracked, with its truth (fix, xyz).

    An engine that says what it `needs` is taken at its word: a recording in which no fix has that is refused.
    """
    answered = False
    for fixes, truth_m in (_tracked if track else _single)(engine, _gathered(engine.site, batches), bearings=bearings):
        answered |= bool(fixes.answered.any())
        yield fixes, truth_m
    if not answered and engine.needs:
        hint = (
            ". For ranges or angles, take `model` out of the site file"
            if engine.bundle_id and engine.site.model
            else ""
        )
        raise InputError(f"no fix in the recording has what the {engine.name} engine needs: {engine.needs}{hint}")


def _gathered(site: Site, batches: Iterable[Joined]) -> Iterator[Joined]:
    parts, fixes, rows = list[Joined](), 0, 0
    for joined in batches:
        parts.append(joined)
        fixes, rows = fixes + len(joined), rows + len(joined.fix)
        if fixes >= FIXES_PER_ANCHOR * len(site.anchors) or rows >= ROWS_PER_BATCH:
            whole, parts, fixes, rows = Joined.concat(parts), [], 0, 0
            yield whole
    if parts:
        yield Joined.concat(parts)


def _single(engine: Engine, batches: Iterable[Joined], *, bearings: bool) -> Iterator[tuple[Fixes, np.ndarray]]:
    for joined, estimates in _ahead(partial(engine.locate, bearings=bearings), batches):
        yield Fixes.of(estimates, joined.tag, joined.sequence, joined.time_s), joined.truth_m


def _tracked(engine: Engine, batches: Iterable[Joined], *, bearings: bool) -> Iterator[tuple[Fixes, np.ndarray]]:
    """Follow the tags as the server would, with the anchors checking each other."""
    from crossfix.survey.checks.checker import RecordingChecks  # It brings scipy, which takes half a second to load.

    checks = RecordingChecks(engine)
    for joined, located_ahead in _ahead(partial(checks.locate, bearings=bearings), batches):
        if tracks := [part for _, part in checks.follow(joined, located_ahead)]:
            found = Tracks.concat(tracks)
            yield (
                (found[~found.outdone], joined.truth_m[~found.outdone])
                if found.outdone.any()
                else (found, joined.truth_m)
            )
    for line in checks.summary():
        log.warning("%s", line)


def _ahead(locate: Callable[[Joined], Result], batches: Iterable[Joined]) -> Iterator[tuple[Joined, Result]]:
    """Locate a few batches at once, while the next is being read. `Executor.map` would read them all first."""
    pending: deque[tuple[Joined, Future[Result]]] = deque()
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
    """Return the answered fixes as the table that `crossfix locate` writes.

    A site with `[world]` adds `latitude_deg` and `longitude_deg`, and one with `[tags]` adds `name`.
    """
    columns = fixes[fixes.answered].table(site.building)
    if site.world:
        points_m = np.column_stack([columns["x_m"], columns["y_m"]]).astype(float)
        columns["latitude_deg"], columns["longitude_deg"] = site.world.to_degrees(points_m).T[::-1]
    texts = {"tag": columns["tag"], "floor": columns["floor"]}
    if site.tags:
        texts["name"] = np.array(list(map(site.tags.get, columns["tag"].tolist())), object)
    return pa.table(columns | {name: pa.array(column, pa.string()) for name, column in texts.items()})
