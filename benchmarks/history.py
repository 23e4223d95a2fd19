"""How long an hour of one tag takes to come back over REST from a large history.

python -m benchmarks.history SITE PATH-OR-URL [--tags 1000] [--seconds 10000]

The database must be new. Its rows are made up, one a second for each tag, and arrive in order of time.
"""

import http.client
import time
from pathlib import Path

import numpy as np
import orjson
import sqlalchemy as sa
import typer

from crossfix.fusion_server.history.store import Store
from crossfix.ops.processes import Processes, free_port

FILL = sa.text("""
    WITH RECURSIVE tags(n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM tags WHERE n + 1 < :tags),
                   seconds(s) AS (SELECT :first + 0 UNION ALL SELECT s + 1 FROM seconds WHERE s + 1 < :last)
    INSERT INTO crossfix_positions (tag, sequence, time_s, x_m, y_m, z_m, radius95_m, anchors, zones)
    SELECT 'tag' || n, s, :start_s + s + n * 0.0001, n * 0.0123, s * 0.0007, 1.1, 0.35, 4, :zones
    FROM seconds CROSS JOIN tags
""")


def main(site_file: Path, database: str, tags: int = 1000, seconds: int = 10_000) -> None:
    """Fill a database, serve it, and time queries."""
    store, start_s = Store(database), int(time.time()) - seconds
    store.last_event_id()
    for first in range(0, seconds, 500):
        with store.database.engine.begin() as connection:
            last = min(first + 500, seconds)
            connection.execute(
                FILL, {"tags": tags, "first": first, "last": last, "start_s": start_s, "zones": "\nstores\n"}
            )
    with store.database.engine.begin() as connection:
        if store.database.engine.dialect.name == "postgresql":
            connection.execute(sa.text("ANALYZE crossfix_positions"))  # As autovacuum would have.
    store.database.close()
    with Processes() as processes:
        port = free_port()
        processes.start(
            "server", ["serve", site_file, "--port", port, "--history", database], broker=f"127.0.0.1:{free_port()}"
        )
        processes.await_port(port)
        client, rng = http.client.HTTPConnection("127.0.0.1", port), np.random.default_rng(0)

        def get(path: str) -> tuple[float, bytes]:
            started_s = time.perf_counter()
            client.request("GET", "/api/v1" + path)
            body = client.getresponse().read()
            return time.perf_counter() - started_s, body

        times_s = []
        for tag, hour_s in zip(
            rng.integers(tags, size=50), start_s + rng.integers(seconds - 3600, size=50), strict=True
        ):
            took_s, body = get(f"/tags/tag{tag}/history?start={hour_s}&end={hour_s + 3600}")
            assert len(orjson.loads(body)["positions"]) == 3600
            times_s.append(took_s)
        median_ms, p90_ms = np.percentile(times_s, [50, 90]) * 1e3
        print(f"{tags * seconds:,} rows; an hour of one tag: median {median_ms:.1f} ms, p90 {p90_ms:.1f} ms")
        for file_format in ("csv", "parquet"):
            for span_s in (20, 200):
                took_s, _ = get(f"/history/export?format={file_format}&start={start_s}&end={start_s + span_s}")
                print(f"export of {tags * span_s:,} rows as {file_format}: {tags * span_s / took_s:,.0f} rows a second")


if __name__ == "__main__":
    typer.run(main)
