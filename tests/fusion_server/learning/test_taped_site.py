"""A server whose site file was made with a tape, from its first fix to a restart."""

import threading
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np
import pytest

from crossfix.fusion_server.api.access import Access
from crossfix.fusion_server.api.app import create_app
from crossfix.fusion_server.editing.store import SiteStore
from crossfix.fusion_server.history.store import Store
from crossfix.fusion_server.history.writer import HistoryWriter
from crossfix.locating.engines import open_engine
from crossfix.shared.site import BUILTIN, load_site
from crossfix.shared.transport.drops import Drops
from crossfix.survey.evaluation import located
from tests.bus import Bus
from tests.fusion_server.rest import ADMIN, serving
from tests.helpers import ROOM_TOML
from tests.sightings import errors_m, scattered, waves

#: The room's anchors really have the yaws on the left.
YAWS_DEG = {45: 50, 135: 131, -135: -131, -45: -50}
TAPED_TOML = "# Hung by eye.\n" + ROOM_TOML
for true_deg, typed_deg in YAWS_DEG.items():
    TAPED_TOML = TAPED_TOML.replace(f"yaw_deg = {true_deg}\n", f"yaw_deg = {typed_deg}\n")
TAGS = 20


@contextmanager
def running(site_file, model):
    site = load_site(site_file)
    history = HistoryWriter(Store(str(site_file.with_name("history.db"))), site, Drops())
    bus = Bus(site, open_engine(site, model), history)
    bus.wait(0.5)
    app = create_app(bus.view, SimpleNamespace(answering=True), Access(admin_token="changing-token"), threading.Event())
    app.state.site_store = SiteStore(site_file)
    try:
        with serving(app) as client:
            yield bus, client
    finally:
        bus.server.close()


def packets(room, seed):
    """One packet from each of some new tags, all over the room."""
    joined = waves(room, scattered(room, TAGS, seed), seed=seed)
    joined.reports.tag[:], joined.reports.time_s[:] = [f"{seed}-{fix}" for fix in joined.fix], 3 * seed
    return joined


def error_m(bus, room, seed):
    """Send packets, and return the mean error of their fixes. Each must give one."""
    joined, before = packets(room, seed), len(bus.rows("positions"))
    bus.hear(joined.reports)
    bus.wait(3, 0.5)
    found = {row["tag"]: [row["raw"]["x_m"], row["raw"]["y_m"]] for row in bus.rows("positions")[before:]}
    return np.linalg.norm([found[f"{seed}-{fix}"] for fix in range(TAGS)] - joined.truth_m[:, :2], axis=1).mean()


@pytest.mark.slow
@pytest.mark.parametrize("model", [None, BUILTIN], ids=["likelihood", "builtin"])
@pytest.mark.slow
def test_the_error_falls_and_stays_low_until_a_reset(room, tmp_path, model):
    (site_file := tmp_path / "site.toml").write_text(TAPED_TOML)
    with running(site_file, model) as (bus, client):
        assert client.post("/learning/write", headers=ADMIN).status_code == 409
        first_m, *_, last_m = [error_m(bus, room, seed) for seed in range(8)]
        assert last_m < first_m / 2 and not bus.server.drops.counts
        learned = client.get("/learning").json()
        assert learned["accuracies"][-1]["accuracy_m"] == pytest.approx(learned["accuracy_m"], abs=1e-3)
        assert learned["error_model"] == room.error_model.model_dump()  # IQ says nothing of ranges and angles.
        assert 'crossfix_anchor_learned_turn_degrees{anchor="a1"}' in client.get(client.root + "/metrics").text
        assert not client.get("/alerts").json()["alerts"]
    assert site_file.read_text() == TAPED_TOML and not SiteStore(site_file).revisions.all()
    *_, (offline, _) = located(open_engine(bus.site, model), [packets(room, seed) for seed in range(8)], track=True)
    assert errors_m(offline, packets(room, 7)).mean() == pytest.approx(last_m, abs=0.02)

    with running(site_file, model) as (bus, client):
        assert client.get("/learning").json() == learned
        assert error_m(bus, room, 8) < first_m / 2

        assert client.post("/learning/write").status_code == client.delete("/learning").status_code == 403
        assert client.post("/learning/write", headers=ADMIN).json() == {"revision": load_site(site_file).revision}
        assert client.post("/learning/write", headers=ADMIN).status_code == 409
        assert site_file.read_text().startswith("# Hung by eye.\n")
        assert [anchor.yaw_deg for anchor in load_site(site_file).anchors] == pytest.approx([*YAWS_DEG], abs=1.5)

        assert client.delete("/learning", headers=ADMIN).status_code == 204
        assert client.get("/learning").json()["accuracies"] == []
        bus.wait(0.5)
        assert error_m(bus, room, 0) == pytest.approx(first_m, abs=0.01)
