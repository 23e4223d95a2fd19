"""How long a year's report takes over REST, and what summing the daily totals costs.

python -m benchmarks.reports SITE PATH-OR-URL [--assets 1000] [--days 365] [--rooms-a-day 8]

The database must be new. Its rows are made up: each asset is in some of 100 rooms every day, and has sent a position
every second for the last three minutes. The last minute of those is not in the stored totals yet, as on a live server.
"""

import time
from pathlib import Path
from typing import Any

import numpy as np
import typer

from crossfix.fusion_server.assets.edits import Edit
from crossfix.fusion_server.history.changes import Changes
from crossfix.fusion_server.history.schema import summing, totals
from crossfix.fusion_server.history.sql import insert_new
from crossfix.fusion_server.history.store import Store
from crossfix.fusion_server.history.totals import BLOCK_DAYS, DAY, STAY, TotalsRow
from crossfix.fusion_server.reports.days import date_of, day_at
from crossfix.fusion_server.reports.keeper import TotalsKeeper
from crossfix.shared.site import load_site
from tests.fusion_server.history.rows import sample
from tests.fusion_server.rest import Served

ROOMS = [f"room{number}" for number in range(100)]
LIVE_S = 180


def main(site_file: Path, database: str, assets: int = 1000, days: int = 365, rooms_a_day: int = 8) -> None:
    """Fill a database, serve it, and time reports."""
    site = load_site(site_file).changed(zones=[{"name": name, "polygon_m": [[0, 0], [1, 0], [1, 1]]} for name in ROOMS])
    with Served(site, database) as served:
        store, now_s = served.node.history.store, served.node.utc_s()
        today, tags = day_at(now_s, site.local_time), [f"tag{number}" for number in range(assets)]
        served.bus.view.asset_keeper.edit({tag: Edit(name=tag, kind=f"kind{n % 5}") for n, tag in enumerate(tags)})
        _fill(store, tags, np.arange(today - days, today), rooms_a_day)
        for second in range(LIVE_S):
            rows: Any = [sample(tag, now_s - LIVE_S + second, (ROOMS[n % 100],)) for n, tag in enumerate(tags)]
            store.write(Changes(rows, moved=[] if second else rows))
        totals_keeper, used_s = TotalsKeeper(served.node.history, lambda: now_s - 24), time.process_time()
        while totals_keeper.step():
            pass
        print(f"summing: {(time.process_time() - used_s) / (LIVE_S - 60) / assets * 1e6:.1f} µs a position")
        year = f"?start={date_of(today - days + 1)}&idle=room1"
        for path in (year, f"{year}&kind=kind1", f"{year}&tag=tag7", "", f"/export{year}", f"/export{year}&by=room"):
            elapsed_s, used_s = np.median([_timed(served, f"/reports/utilisation{path}") for _ in range(3)], axis=0)
            print(f"{elapsed_s:5.2f} s, with {used_s:.2f} s of this process  {path or 'the last 30 days'}")


def _timed(served: Served, path: str) -> tuple[float, float]:
    started_s, used_s = time.perf_counter(), time.process_time()
    served.client.get(path).raise_for_status()
    return time.perf_counter() - started_s, time.process_time() - used_s


def _fill(store: Store, tags: list[str], days: np.ndarray, rooms_a_day: int) -> None:
    rng = np.random.default_rng(0)
    for block in np.unique(days // BLOCK_DAYS).tolist():
        own, rows = days[days // BLOCK_DAYS == block], []
        for tag in tags:
            heard, stays = np.zeros(len(own), DAY), np.zeros(len(own) * rooms_a_day, STAY)
            heard["day"], heard["heard_s"], heard["distance_m"] = own, 86_400, rng.uniform(0, 2000, len(own))
            stays["day"], stays["zone"] = own.repeat(rooms_a_day), rng.integers(len(ROOMS), size=len(stays))
            stays["visits"], stays["duration_s"] = 3, rng.uniform(0, 10_000, len(stays))
            stays["share_s"] = stays["kind_share_s"] = stays["duration_s"] / 10
            rows.append(TotalsRow(block, tag, -np.inf, heard.tobytes(), stays.tobytes())._asdict())
        with store.database.writing() as connection:
            insert_new(connection, totals, rows)
            connection.execute(summing.update().values(zones=ROOMS))


if __name__ == "__main__":
    typer.run(main)
