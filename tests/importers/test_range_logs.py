import pytest

from crossfix.shared.errors import InputError
from tests.importers.importing import saved, with_ids

#: Two rounds of each: 0B01 at 2.5 m and 0B02 at 4 m, then the other way round at 4.25 m and 2.75 m.
KITS = {
    "lec": "dwm> lec\nDIST,2,AN0,0B01,0.00,0.00,2.00,2.50,AN1,0B02,-5.00,0.00,2.00,4.00,POS,1.00,2.00,1.00,50\n"
    "DIST,2,AN0,0B02,-5.00,0.00,2.00,4.25,AN1,0B01,0.00,0.00,2.00,2.75\n",
    "les": "0B01[0.00,0.00,2.00]=2.50 0B02[-5.00,0.00,2.00]=4.00 le_us=2500 est[1.00,2.00,1.00,50]\n"
    "0B02[-5.00,0.00,2.00]=4.25 0B01[0.00,0.00,2.00]=2.75\n",
    "makerfabs": '{"links":[{"A":"B01","R":"2.5"},{"A":"B02","R":"4.0"},{"A":"B03","R":"0.0"}]}\n{"links":[]}\n'
    '{"links": [{"A": "B02", "R": 4.25}, {"A": "B01", "R": 2.75}]}\n',
    "dw1000": "".join(
        f"from: {name}\t Range: {range_m} m\t RX power: -80.1 dBm\n"
        for name, range_m in [("B01", 2.5), ("B02", 4), ("B02", 4.25), ("B01", 2.75)]
    ),
    "qorvo json": '{"Block":0, "results":[{"Addr":"0x0b01","Status":"Ok","D_cm":250},'
    '{"Addr":"0x0b02","Status":"Ok","D_cm":400,"LAoA_deg":0.00},{"Addr":"0x0b03","Status":"Err"}]}\n'
    '{"Block":1, "results":[{"Addr":"0x0b02","Status":"Ok","D_cm":425},{"Addr":"0x0b01","Status":"Ok","D_cm":275}]}\n',
    "qorvo text": "".join(
        f'SESSION_INFO_NTF: {{n_measurements=2\n [mac_address=0x0b01, status="SUCCESS", distance[cm]={first}];\n'
        f' [mac_address=0x0b02, status="SUCCESS", distance[cm]={second}, RSSI[dBm]=-78.0]}}\n'
        for first, second in [(250, 400), (275, 425)]
    ),
}


@pytest.fixture
def site_file(room, tmp_path):
    return saved(with_ids(room, "0B01", "0B02", "0B03", "0B04"), tmp_path)


@pytest.mark.parametrize("text", KITS.values(), ids=KITS)
def test_each_round_makes_a_fix(site_file, logs, text):
    joined = logs(site_file, {"tag.log": text}, "--tag", "cart")
    assert (joined.tag.tolist(), joined.reports.anchor.tolist()) == (["cart"] * 2, [0, 1, 0, 1])
    assert joined.reports.range_m.tolist() == [2.5, 4, 2.75, 4.25]
    assert "Left out" not in logs.output


def test_a_loggers_times_are_kept_and_a_cut_range_is_counted(site_file, logs):
    _, first, second = KITS["lec"].splitlines()
    joined = logs(site_file, {"tag.log": f"[2024-01-31 12:00:00.5] {first}\n[2024-01-31 12:00:02.0] {second[:-1]}"})
    assert (joined.time_s - 1_706_702_400).tolist() == [0.5, 2] and joined.reports.range_m.tolist() == [2.5, 4, 4.25]
    assert "Left out 1 as malformed" in logs.output and "line 2" in logs.output


def test_columns_cannot_be_forced_on_a_range_log(site_file, logs):
    with pytest.raises(InputError, match="needs no --columns"):
        logs(site_file, {"tag.log": KITS["lec"]}, "--columns", "-,-,-,anchor,-,-,-,range")


def test_channel_sounding_takes_the_median_path_and_ignores_each_boards_uptime(site_file, logs):
    def log(minute, rounds_m):
        return "".join(
            f"[00:{minute}:0{second}.123,000] <inf> app: Latest distance estimates on antenna path {path}: "
            f"ifft: {range_m}, phase_slope: 9.9, rtt: 12.0 meters\n"
            for second, paths_m in enumerate(rounds_m)
            for path, range_m in enumerate(paths_m)
        )

    joined = logs(site_file, {"0B01.log": log(10, [[3, 7, 3.5], [2, "nan", 3]]), "0B02.log": log(55, [[5], [6]])})
    assert (len(joined), joined.reports.range_m.tolist()) == (2, [3.5, 5, 2.5, 6])


@pytest.mark.parametrize(
    "line",
    [
        "[00:00:0{0}.100,000] <inf> app_main: Latest distance estimate rtt: {1} meters",
        "I: Latest distance estimates on antenna path 0: ifft: {1}, phase_slope: 9.90 meters",
        "I: Distance estimates: median: 9.90m, update: {1}m, time_delta: 3{0}ms",
    ],
)
def test_channel_sounding_is_read_in_each_mode(site_file, logs, line):
    log = "".join(line.format(*each) + "\n" for each in enumerate(["2.75", "nan", "3.25"]))
    assert logs(site_file, {"0B01.log": log}).reports.range_m.tolist() == [2.75, 3.25]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("tag.log", "mc 0f 00000663 000005a3 00000512 000004cb 095f c1 00146fb7 a0:0\n" * 3),
        ("tag.jsonl", '{"peers": [{"id": 1, "d": 2}]}\n'),
        ("tag.json", '{\n "peers": [{"id": 1, "d": 2}]\n}'),
    ],
)
def test_an_unknown_format_is_answered_with_the_table_that_would_be_read(site_file, logs, name, text):
    with pytest.raises(InputError, match=r"not one that Crossfix reads.*time_s,tag,anchor,range_m"):
        logs(site_file, {name: text})
