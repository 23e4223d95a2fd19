"""A minute of one tag's packets, with what each anchor said."""

from dataclasses import replace

import numpy as np
import pytest

from crossfix.locating.engines import open_engine
from crossfix.shared.reports import Reports
from crossfix.shared.site import BUILTIN
from tests.fusion_server.rest import ADMIN, Served
from tests.helpers import plane_waves

ROUTE = "/tags/cart/inspection"


def packets(served, **query):
    response = served.client.get(ROUTE, params=query, headers=ADMIN)
    assert response.status_code == 200, response.text
    return response.json()["packets"]


@pytest.mark.parametrize("model", [None, BUILTIN.name])
def test_each_anchor_is_set_against_the_track(room, model):
    others = [{"id": "angles", "position_m": [3, 6, 2]}, {"id": "gateway", "position_m": [7, 3, 2]}]
    site = room.changed(model=model, anchors=[*room.anchors, *others])
    assert bool(open_engine(site).distributed) == bool(model)
    with Served(site) as served:
        served.change("PUT", ROUTE, 204)
        for second in range(3):
            # The true azimuth is -90 degrees, and the true range 4.08 m.
            columns = {"anchor": [4, 5], "azimuth_deg": [-60, np.nan], "range_m": [6.08, np.nan], "rssi_dbm": -61}
            served.bus.hear(plane_waves(room, [[3, 2, 1.2]], tag="cart", first_sequence=second))
            served.bus.hear(Reports.build(site, 2, tag="cart", sequence=second, **columns))
            served.bus.wait(1, 0.25)
        said = {each["anchor"]: each for packet in packets(served) for each in packet["anchors"]}
    assert all(abs(said[name]["off_deg"]) < 5 and said[name]["trusted"] for name in room.anchor_ids)
    assert (said["angles"]["off_deg"], said["angles"]["off_m"]) == (pytest.approx(30, abs=5), pytest.approx(2, abs=0.4))
    assert (said["gateway"]["rssi_dbm"], said["gateway"]["direction"], said["gateway"]["off_m"]) == (-61, None, None)


@pytest.mark.slow
def test_only_the_chosen_tags_last_minute_is_kept_and_only_while_somebody_looks(room):
    with Served(room) as served:
        served.stand(cart=(1, 1))
        assert served.client.get(ROUTE, headers=ADMIN).status_code == 404
        assert served.client.put(ROUTE).status_code in (401, 403)
        served.change("PUT", ROUTE, 204)
        for x_m in range(1, 5):
            served.stand(cart=(x_m, 2), other=(6, 5))
            served.bus.wait(24, 12)
        lone = plane_waves(room, [[4, 2, 1.2]], tag="cart", first_sequence=500)[:1]
        served.bus.hear(replace(lone, iq=0 * lone.iq, azimuth_deg=np.array([10.0])))
        served.bus.wait(1, 0.5)
        *kept, unplaced = packets(served)
        assert [each["fix"]["x_m"] for each in kept] == pytest.approx([3, 4], abs=0.2)
        assert unplaced["fix"] is None and [each["anchor"] for each in unplaced["anchors"]] == ["a1"]
        assert len(packets(served, start=kept[1]["time_s"] - 1)) == 2
        served.bus.wait(1000, 500)
        assert served.client.get(ROUTE, headers=ADMIN).status_code == 404

        served.change("PUT", ROUTE, 204)
        served.stand(cart=(1, 1))
        served.node.stores.delete("cart", served.node.utc_s())
        assert served.client.get(ROUTE, headers=ADMIN).status_code == 404
