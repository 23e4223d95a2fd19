"""A history that release 0.2.0 wrote, to SQLite and to PostgreSQL, and its backup of the first. Never remake them.

`history.json` is what that release answered over REST from both, when it was started again at `RESTARTED_S`.
"""

import json
import shutil
from pathlib import Path

import psycopg
import pytest

from crossfix.fusion_server.alerts.record import AlertFilter
from crossfix.fusion_server.history.alerts import read_alerts
from crossfix.fusion_server.history.backup import restore
from tests.fusion_server.rest import ZONES, Served

HERE = Path(__file__).parent / "0.2.0"
WRITTEN = json.loads((HERE / "history.json").read_text(encoding="utf-8"))
RESTARTED_S = 1_798_800_030.0
RULES = [
    {"name": "Pump left", "when": "leaves", "zone": "west", "kind": "pump"},
    {"name": "In east", "when": "enters", "zone": "east"},
    {"name": "Long", "when": "stays", "zone": "east", "for_s": 3600},
]


@pytest.fixture(params=["as written", "from the backup"])
def released(request, location, tmp_path):
    if request.param == "from the backup":
        restore(Path(shutil.copy(HERE / "history-backup.db", tmp_path)), location)
    elif "://" in location:
        with psycopg.connect(location) as connection:
            connection.execute((HERE / "history.sql").read_text(encoding="utf-8"))
    else:
        shutil.copy(HERE / "history.db", location)
    return location


def test_it_opens_whole_and_its_site_carries_on(released, room):
    site = room.changed(zones=ZONES, alerts=RULES, history={"retention_days": 36_500})
    with Served(site, released, RESTARTED_S) as served:
        for name, rows in WRITTEN.items():
            found = served.get("/history" if name == "positions" else f"/{name}")[name]
            assert [{key: now[key] for key in then} for now, then in zip(found, rows, strict=True)] == rows
        served.stand(2, pump=(3, 3))
        assert [(alert["message"], alert["state"]) for alert in served.bus.rows("alerts")] == [
            ("Pumpe Süd 7 entered east", "cleared"),
            ("Pumpe Süd 7 left west", "cleared"),
        ]
        assert [visit["zone"] for visit in served.get("/visits", tag="pump")["visits"]] == ["west", "east", "west"]
        served.bus.view.asset_keeper.edit({"pump": None})
        assert "Pumpe" not in str(served.get("/alerts")) + str(
            read_alerts(served.node.history.store.database, AlertFilter(), 9)
        )
