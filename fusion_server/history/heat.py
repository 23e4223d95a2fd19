"""Where tags spend their time, estimated from the stored positions.

A month of a hundred tags is hundreds of millions of rows, too many to add up while somebody waits. So the time that the
tags were followed is cut into equal steps, and one random moment of each step stands for all of it (stratified
sampling). The cost is then the same for any period. Random moments, unlike regular ones, cannot fall into step with a
shift or a round. A cell that got n moments is right to about 1 / sqrt(n).
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import sqlalchemy as sa

from crossfix.fusion_server.assets.ledger import Period
from crossfix.fusion_server.history.schema import positions
from crossfix.fusion_server.history.sql import first_time_s, given, last_time_s

MOMENTS = 20_000


class Moments(NamedTuple):
    """Where a tag was at each of some moments, each of which stands for `step_s`."""

    #: (moment,) names.
    floor: np.ndarray
    #: (moment, xy)
    xy_m: np.ndarray
    step_s: float


def sample_moments(connection: sa.Connection, periods: list[Period], max_gap_s: float) -> Moments:
    """Sample tags' periods. A tag is where its last position was, unless the next is over `max_gap_s` after that."""
    names, spans_s = _followed(connection, periods)
    # The tags' spans are laid end to end, and the moments are drawn along that line.
    ends_s = np.cumsum(spans_s[:, 1] - spans_s[:, 0])
    step_s = float(ends_s[-1]) / MOMENTS if names else 0.0
    found: list[tuple[str, float, float]] = []
    if names:
        along_s = (np.arange(MOMENTS) + np.random.default_rng(0).random(MOMENTS)) * step_s
        owner = np.searchsorted(ends_s[:-1], along_s)
        times_s = spans_s[owner, 1] - (ends_s[owner] - along_s)
        found = _places_at(connection, zip(np.array(names, object)[owner], times_s.tolist(), strict=True), max_gap_s)
    table = np.array(found, object).reshape(-1, 3)
    return Moments(table[:, 0], table[:, 1:].astype(float), step_s)


def _followed(connection: sa.Connection, periods: list[Period]) -> tuple[list[str], np.ndarray]:
    """Cut periods to between their tags' first and last positions. Return their tags, and (period, start and end)."""
    tag = given(connection, zip({period.tag for period in periods}))[0].as_string()
    rows = connection.execute(sa.select(tag, first_time_s(tag, -np.inf), last_time_s(tag)))
    ends_s = {tag: (first_s, last_s) for tag, first_s, last_s in rows if last_s is not None}
    cut = [
        (p.tag, max(ends_s[p.tag][0], p.start_s), min(ends_s[p.tag][1], p.end_s)) for p in periods if p.tag in ends_s
    ]
    cut = sorted(span for span in cut if span[1] < span[2])
    return [span[0] for span in cut], np.array([span[1:] for span in cut]).reshape(-1, 2)


def _places_at(
    connection: sa.Connection, moments: Iterable[tuple[str, float]], max_gap_s: float
) -> list[tuple[str, float, float]]:
    """Return (floor, x, y) for each (tag, time) at which the tag was being followed."""
    row = given(connection, moments)
    tag, time_s = row[0].as_string(), row[1].as_float()
    times = last_time_s(tag, time_s).label("before_s"), first_time_s(tag, time_s).label("after_s")
    # Materialised, so that each look into the key is made once.
    around = sa.select(tag.label("tag"), *times).cte("around").prefix_with("MATERIALIZED")
    before = (positions.c.tag == around.c.tag) & (positions.c.time_s == around.c.before_s)
    # The outer join keeps SQLite from scanning the positions.
    query = sa.select(positions.c.floor, positions.c.x_m, positions.c.y_m).select_from(
        around.outerjoin(positions, before)
    )
    found = connection.execute(query.where(around.c.after_s - around.c.before_s <= max_gap_s))
    return [(floor, x_m, y_m) for floor, x_m, y_m in found]
