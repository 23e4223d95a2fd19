"""A server that learns its gateways' gains, and writes them into the site file."""

from dataclasses import replace

import numpy as np
import pytest

from crossfix.importers.site_text import site_text
from crossfix.shared.site import load_site
from tests.fusion_server.learning.test_taped_site import running
from tests.fusion_server.rest import ADMIN
from tests.gateway_sites import HALL, levels


@pytest.mark.slow
def test_gains_are_served_and_written_into_the_site_file(tmp_path):
    (site_file := tmp_path / "site.toml").write_text(site_text(HALL, []))
    rng, gains_db = np.random.default_rng(0), 6 * (np.arange(9) == 4)
    with running(site_file, None) as (bus, client):
        for batch in range(6):
            reports = levels(HALL, [bus.now_s] * 20, HALL.building.anywhere_m(rng, 20), gains_db=gains_db, error_db=1)
            bus.hear(replace(reports, tag=np.repeat([f"{batch}-{n}" for n in range(20)], 9).astype(object)))
            bus.wait(3, 0.5)
        served = {each["id"]: each["gain_db"] for each in client.get("/learning").json()["anchors"]}
        assert served["g11"] > max(served[name] for name in served if name != "g11") + 2.5
        assert client.post("/learning/write", headers=ADMIN).status_code == 200
    written = {each.id: each.calibration.gain_db for each in load_site(site_file).anchors}
    assert written == pytest.approx(served, abs=0.051)
