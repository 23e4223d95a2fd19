"""How long queries of a large history take over REST.

python -m benchmarks.history SITE PATH-OR-URL [--tags 1000] [--seconds 10000] [--sample-s 1]
python -m benchmarks.history SITE PATH-OR-URL --tags 100 --seconds 2590000 --sample-s 60     (a month)

The database must be new. Its rows are made up: each tag has a position every `sample_s`, and moves to another of 20
zones every ten minutes. They are written as release 0.1.0 wrote them, so the migrations are timed too.
"""

import http.client
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import orjson
import sqlalchemy as sa
import tomlkit
import typer

from crossfix.fusion_server.history.database import Database, write_transaction
from crossfix.fusion_server.history.migrations import migrate
from crossfix.ops.processes import Processes, free_port

STAY_S = 600
#: The site has this zone, and no tag ever goes there.
EMPTY_ZONE = {"name": "empty", "polygon_m": [[0, 0], [1, 0], [1, 1]]}

_GRID = """
    WITH RECURSIVE tags(n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM tags WHERE n + 1 < :tags),
        seconds(s) AS (SELECT :first + 0 UNION ALL SELECT s + :step FROM seconds WHERE s + :step < :last),
        grid AS (SELECT n, s, :start_s + s + n * 0.0001 AS time_s, (n + s / :stay) % 20 AS room
                 FROM seconds CROSS JOIN tags)
"""
POSITIONS = f"""{_GRID}
    INSERT INTO crossfix_positions (tag, sequence, time_s, x_m, y_m, z_m, radius95_m, anchors, zones)
    SELECT 'tag' || n, s, time_s, room * 5 + n % 50 * 0.1, s % 997 * 0.01, 1.1, 0.35, 4,
           :mark || 'room' || room || :mark
    FROM grid
"""
EVENTS = f"""{_GRID}
    INSERT INTO crossfix_events (id, type, tag, zone, zones, time_s, x_m, y_m)
    SELECT (s / :stay * :tags + n) * 2 + entering, CASE entering WHEN 1 THEN 'enter' ELSE 'exit' END, 'tag' || n,
           'room' || ((room + 19 + entering) % 20), :mark || 'room' || room || :mark, time_s, room * 5, 0
    FROM grid CROSS JOIN (SELECT 0 AS entering UNION ALL SELECT 1) AS kinds WHERE s > 0 OR entering = 1
"""

Get = Callable[[str], tuple[float, bytes]]


def main(site_file: Path, database: str, tags: int = 1000, seconds: int = 10_000, sample_s: int = 1) -> None:
    """Fill a database, serve it, and time queries."""
    start_s = int(time.time()) - seconds
    _fill(Database(database), tags, start_s, seconds, sample_s)
    site = tomlkit.parse(site_file.read_text(encoding="utf-8"))
    site.update(zones=[EMPTY_ZONE], history={"sample_s": sample_s, "retention_days": seconds / 86_400 + 1})
    with tempfile.TemporaryDirectory() as folder, Processes() as processes:
        (site_file := Path(folder, "site.toml")).write_text(tomlkit.dumps(site), encoding="utf-8")
        port = free_port()
        serve = ["serve", site_file, "--port", port, "--history", database, "--adopt-history"]
        processes.start("server", serve, broker=f"127.0.0.1:{free_port()}")
        processes.await_port(port)
        client = http.client.HTTPConnection("127.0.0.1", port)

        def get(path: str) -> tuple[float, bytes]:
            started_s = time.perf_counter()
            client.request("GET", "/api/v1" + path)
            body = (response := client.getresponse()).read()
            assert response.status == 200, body
            return time.perf_counter() - started_s, body

        _time_positions(get, tags, start_s, seconds, sample_s)
        _time_visits(get, start_s + max(seconds - 86_400, 0))


def _fill(database: Database, tags: int, start_s: int, seconds: int, sample_s: int) -> None:
    with write_transaction(database.engine) as connection:
        migrate(connection, 1)
    batch_s = STAY_S * sample_s
    for first in range(0, seconds, batch_s):
        grid = {"tags": tags, "first": first, "last": min(first + batch_s, seconds), "start_s": start_s}
        with database.engine.begin() as connection:
            for statement, step_s in ((POSITIONS, sample_s), (EVENTS, STAY_S)):
                connection.execute(sa.text(statement), grid | {"step": step_s, "stay": STAY_S, "mark": "\n"})
    started_s, used_s = time.perf_counter(), time.process_time()
    with database.writing() as connection:
        took = f"{time.perf_counter() - started_s:.1f} s, with {time.process_time() - used_s:.1f} s of this process"
        print(f"migrating {tags * seconds // sample_s:,} positions: {took}")
        if connection.dialect.name == "postgresql":
            connection.execute(sa.text("ANALYZE"))  # As autovacuum would have.
    database.close()


def _time_positions(get: Get, tags: int, start_s: int, seconds: int, sample_s: int) -> None:
    rng, times_s = np.random.default_rng(0), []
    for tag, hour_s in zip(rng.integers(tags, size=50), start_s + rng.integers(seconds - 3600, size=50), strict=True):
        took_s, body = get(f"/tags/tag{tag}/history?start={hour_s}&end={hour_s + 3600}")
        assert len(orjson.loads(body)["positions"]) == 3600 // sample_s
        times_s.append(took_s)
    median_ms, p90_ms = np.percentile(times_s, [50, 90]) * 1e3
    print(f"an hour of one tag: median {median_ms:.1f} ms, p90 {p90_ms:.1f} ms")
    for file_format in ("csv", "parquet"):
        for samples in (20, 200):
            took_s, _ = get(f"/history/export?format={file_format}&start={start_s}&end={start_s + samples * sample_s}")
            print(f"export of {tags * samples:,} rows as {file_format}: {tags * samples / took_s:,.0f} rows a second")


def _time_visits(get: Get, last_day_s: int) -> None:
    totals = orjson.loads(get("/visits?limit=1")[1])["totals"]
    print(f"{sum(zone['visits'] for zone in totals['by_zone']):,} visits; the median of 5 requests:")
    for path in (
        "/visits",
        "/visits?zone=room3",
        "/visits?zone=empty",
        "/visits?open=true",
        "/visits?tag=tag7",
        f"/visits?start={last_day_s}",
        f"/visits?tag=tag7&start={last_day_s}",
        "/heatmap",
        f"/heatmap?tag=tag7&start={last_day_s}",
        "/history?zone=empty",
        "/history?zone=room3",
        "/assets",
    ):
        print(f"{np.median([get(path)[0] for _ in range(5)]) * 1e3:8.1f} ms  {path}")


if __name__ == "__main__":
    typer.run(main)
