"""Tables of levels, and logs of gateways' own messages."""

import json

import numpy as np
import pytest

from crossfix.files.recording import read_reports
from crossfix.shared.errors import InputError
from crossfix.shared.reports import Reports
from tests.fusion_server.gateways.listening import CART, FLAT, FLAT_TOML, espresense, meraki, minew, theengs
from tests.gateway_sites import HALL
from tests.importers.importing import saved


@pytest.fixture
def imported(logs, tmp_path):
    """Return the number of fixes, and the rows as they are stored."""

    def read(text, *options, site=HALL):
        site_file = saved(site, tmp_path)
        if site is FLAT:
            site_file.write_text(FLAT_TOML)
        fixes = logs(site_file, {"log.csv": text}, *options)
        read.rows = rows = Reports.concat(list(read_reports(site, tmp_path / "out.parquet")))
        read.fixes = len(fixes)
        return sorted(zip(rows.time_s.tolist(), np.array(site.anchor_ids)[rows.anchor], rows.rssi_dbm, strict=True))

    return read


HEARD = [(0.5, "g00", -61), (0.5, "g01", -72), (1.5, "g00", -63), (1.5, "g10", -80)]


@pytest.mark.parametrize(
    "text",
    [
        "time_s,tag,anchor,rssi\n0.5,t,g00,-61\n0.5,t,g01,-72\n1.5,t,g00,-63\n1.5,t,g10,-80\n1.5,t,g01,127\n",
        "Time;MAC;Gateway;Level;Counter\n0,5;t;G00;-61;7\n0,5;t;G01;-72;90\n1,5;t;G00;-63;8\n1,5;t;G10;-80;3\n",
        "time_s,rssi_g00,g01_dbm,g10 (RSSI)\n0.5,-61,-72,\n1.5,-63,0,-80\n",
        *(f"time_s,g00,g01,g10,g11\n0.5,-61,-72,{no},{no}\n1.5,-63,{no},-80,{no}\n" for no in (100, 0, -200, "")),
    ],
)
def test_levels_with_times_stay_loose_and_are_pooled(imported, text):
    assert imported(text) == HEARD
    assert imported.rows.is_loose_level.all() and imported.fixes == 2


def test_each_row_of_a_fingerprint_table_is_a_fix(imported):
    text = "x,y,g00,g01,g10\n" + "1,2,-61,-72,-110\n1,2,-110,-70,-85\n" * 3 + "5,6,-80,-110,-60\n"
    imported(text)
    assert imported.fixes == 7 and imported.rows.rssi_dbm.min() == -85
    assert imported.rows.anchor.tolist() == [0, 1, 1, 3] * 3 + [0, 3]
    assert imported.rows.truth_m[-1, :2].tolist() == [5, 6]


def test_columns_named_by_anchors_are_still_ranges_if_they_look_it(imported):
    imported("time_s,g00,g01,g10\n0.5,3.1,-0.2,-60\n1.5,3.3,4.1,-62\n2.5,3.2,4.2,-64\n")
    assert imported.rows.is_level.tolist() == [False, False, True] * 3


def test_a_gateways_distance_is_no_range(imported):
    assert imported("time_s,anchor,rssi,distance\n0.5,hall,-70,2.5\n", site=FLAT) == [(0.5, "hall", -70)]
    assert imported.rows.is_level.all()


@pytest.mark.parametrize("factor", [-1, 10])
def test_levels_in_other_units_are_refused(imported, factor):
    with pytest.raises(InputError, match=r"rssi is typically.* lies between -127 and 0"):
        imported("time_s,anchor,rssi\n" + "".join(f"{n}.5,g00,{factor * (-60 - n)}\n" for n in range(6)))


def test_a_log_of_gateways_messages_keeps_the_known_tags(imported, logs):
    messages = [
        espresense("c30000123456", CART),
        theengs(CART),
        minew({"mac": "C30000123456"}, {"mac": "AABBCCDDEEFF"}),
        meraki(CART),
        espresense("node:hall", "11:22:33:44:55:66"),
    ]
    lines = [f"{each.topic} {each.payload.decode()}\n" for each in messages] + ["espresense/rooms/hall/status online\n"]
    rows = imported("".join(f"{1_800_000_000 + n}.25 {line}" for n, line in enumerate(lines)), site=FLAT)
    assert [row[1:] for row in rows] == [
        ("Kitchen", -71.25), ("hall", -72), ("AC233FC03641", -73), ("0C8DDBD91732", -74), ("Kitchen", -71.25)
    ]  # fmt: skip
    assert imported.rows.tag.tolist() == [CART] * 4 + ["anchor:hall"] and imported.rows.is_loose_level.all()
    assert imported.rows.time_s[0] == 1_800_000_000.25 and imported.rows.mean_of_s[0] == 15
    assert "Left out 1 as stranger" in logs.output
    assert len(imported("".join(lines), site=FLAT)) == 5 and "log the times too" in logs.output
    with pytest.raises(InputError, match="heard most are AABBCCDDEEFF"):
        imported(f"home/hall/BTtoMQTT/AABBCCDDEEFF {json.dumps({'id': 'AABBCCDDEEFF', 'rssi': -60})}\n", site=FLAT)
