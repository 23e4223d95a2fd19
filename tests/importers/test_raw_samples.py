import json

import numpy as np
import pytest

from crossfix.shared.errors import InputError
from tests.importers.importing import saved
from tests.vendors import cte_samples, with_array

PATTERN, PHASORS = [1, 2, 0], np.exp(1j * np.array([0, 0.7, -2]))
PAIRS = (np.reshape(cte_samples(PHASORS[PATTERN], count=45, slot_us=2), (-1, 2)) * [1, -1]).tolist()
FLAT = np.ravel(PAIRS).tolist()
ROWS = [{"time_s": 0.5 * n, "tag": "t", "channel": 12, "rssi_dbm": -48, "samples": FLAT} for n in (1, 2)]


def ti(settings="2,1,16", packets=2):
    rows = [f"{n},{k},-48,1,12,{9 * i},{9 * q},{settings}\n" for n in range(packets) for k, (i, q) in enumerate(PAIRS)]
    return "pkt,sample_idx,rssi,ant_array,channel,i,q,slot_duration,sample_rate,filtering\n" + "".join(rows)


def nordic(indent=2, slot="2us"):
    header = {"Timestart": "2024.01.31_12:00:00.000000", "Addr": "C0:00:00:00:00:01 (random)", "Slot": slot}
    records = [{"Timediff": f"+0:00:0{n}.500000", "RSSI": -480, "Channel": 12, "IQ": PAIRS} for n in (0, 1)]
    return json.dumps({"Header": header, "Records": records}, indent=indent)


UNFILTERED = "pkt,sample_idx,rssi,ant_array,channel,i,q\n" + "".join(
    f"{n},{k},-48,1,12,{k % 90},-7\n" for n in range(2) for k in range(624)
)
FILES = {
    "ti": ("a1.csv", ti()),
    "nordic": ("a1.json", nordic()),
    "nordic on one line": ("a1.json", nordic(None)),
    "json lines": ("a1.jsonl", "\n".join(map(json.dumps, ROWS))),
    "json array": ("a1.json", json.dumps(ROWS, indent=1)),
    "report topic": ("a1.txt", "".join(json.dumps([row]) + "\n" for row in ROWS)),
    "one cell": ("a1.csv", "channel,rssi,samples\n" + f'12,-48,"{FLAT}"\n' * 2),
    "a column each": (
        "a1.csv",
        "ch,rssi," + ",".join(f"i{n},q{n}" for n in range(45)) + f"\n12,-48,{str(FLAT)[1:-1]}" * 2,
    ),
}


@pytest.fixture
def site_file(room, tmp_path):
    return saved(with_array(room, elements_m=[(0, 0), (0.05, 0), (0, 0.05)], pattern=PATTERN, slot_us=2), tmp_path)


@pytest.mark.parametrize(("name", "text"), FILES.values(), ids=FILES)
def test_every_layout_gives_the_same_phasors(site_file, logs, name, text):
    reports = logs(site_file, {name: text}).reports
    assert reports.iq / reports.iq[:, :1] == pytest.approx(np.array([PHASORS] * 2), abs=0.03)
    assert (reports.rssi_dbm.tolist(), reports.channel.tolist()) == ([-48] * 2, [12] * 2)


def test_a_nordic_capture_gives_its_tag_and_times(site_file, logs):
    joined = logs(site_file, {"a1.json": nordic()})
    assert (joined.tag[0], (joined.time_s - 1_706_702_400).tolist()) == ("C0:00:00:00:00:01", [0.5, 1.5])


def test_a_lost_sample_costs_its_packet_only(site_file, logs):
    lines = ti(packets=3).splitlines(keepends=True)
    assert len(logs(site_file, {"a1.csv": "".join(lines[:60] + lines[61:])})) == 2
    assert "Left out 1 as malformed" in logs.output and "line 47" in logs.output


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("a1.csv", ti("2,4,16"), "aoa_sample_rate 1"),
        ("a1.csv", ti("2,1,17"), "default filtering"),
        ("a1.csv", UNFILTERED, "not 624; .* aoa_sample_rate 1"),
        ("a1.csv", ti("1,1,16"), "slots last 1 us"),
        ("a1.csv", ti().replace("-48,1,", "-48,2,", 45), "both antenna arrays"),
        ("a1.json", nordic(slot="1us"), "slots last 1 us"),
    ],
    ids=["oversampled", "unfiltered", "no settings", "slot", "two arrays", "nordic slot"],
)
def test_samples_that_are_laid_out_otherwise_are_refused(site_file, logs, name, text, words):
    with pytest.raises(InputError, match=words):
        logs(site_file, {name: text})


def test_an_anchor_with_no_array_is_told_what_it_needs(room, tmp_path, logs):
    site = room.changed(anchors=[anchor.model_dump() | {"array": None} for anchor in room.anchors])
    with pytest.raises(InputError, match="elements_m, the switching pattern and slot_us"):
        logs(saved(site, tmp_path), {"a1.csv": ti()})
