"""Vendors' messages through a real broker and real processes, with `record` and `doctor` looking on."""

import json
import signal
import socket
import threading
from contextlib import contextmanager
from itertools import count

import numpy as np
import pytest

from crossfix.joining.recordings import load_joined
from crossfix.shared.site import load_site
from tests.helpers import run_crossfix
from tests.live import Lab, free_port, needs_mosquitto, wait_for
from tests.vendors import LOCATORS, TAG, angle_report, iq_report, uudf, write_config

pytestmark = [needs_mosquitto, pytest.mark.slow]
HERE = (3.0, 3.0, 1.2)
FIRST, SECOND, THIRD = LOCATORS


@contextmanager
def repeating(send, interval_s):
    stop = threading.Event()

    def loop():
        for number in count():
            if stop.wait(interval_s):
                return
            send(number)

    thread = threading.Thread(target=loop)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


@pytest.fixture(scope="module")
def hall(tmp_path_factory):
    """One locator sends IQ, one angles, and one IQ to a broker of its own. The counter wraps every four seconds."""
    lab, local = Lab(tmp_path_factory.mktemp("hall")), Lab(tmp_path_factory.mktemp("local"))
    lab.site_file = lab.folder / "site.toml"
    run_crossfix(
        "import", write_config(lab.folder), "--area", "0,0,8,6", "--tag-height", 1.2, "--out", lab.site_file, check=True
    )
    try:
        lab.mosquitto(), local.mosquitto()
        lab.serve(lab.site_file, "--history", "off", "--silabs-id", "positioning-hall")
        for locator in LOCATORS:
            lab.anchor(
                lab.site_file,
                locator,
                "--source",
                "silabs",
                *["--source-broker", local.broker_url] * (locator == THIRD),
            )
        lab.watcher, host_app = lab.client("crossfix/hall/positions", "silabs/aoa/position/#"), local.client()

        def send(number):
            counter = number * 819 % 65_536
            for client, kind, locator in (
                (lab.watcher, "iq_report", FIRST),
                (lab.watcher, "angle", SECOND),
                (host_app, "iq_report", THIRD),
            ):
                body = (angle_report if kind == "angle" else iq_report)(locator, HERE, counter)
                client.publish(f"silabs/aoa/{kind}/{locator}/{TAG}", json.dumps(body, indent="\t"), qos=1)

        with repeating(send, 0.05):
            wait_for(lambda: any(row["anchors"] == 3 for row in lab.watcher.rows))
            yield lab
    finally:
        lab.close(), local.close()


def test_silabs_reports_become_positions_in_both_formats(hall):
    raw = next(row["raw"] for row in hall.watcher.rows if row["anchors"] == 3)
    assert (raw["x_m"], raw["y_m"]) == pytest.approx(HERE[:2], abs=0.1)
    body = wait_for(lambda: dict(hall.watcher.received).get(f"silabs/aoa/position/positioning-hall/{TAG}"))
    assert json.loads(body)["x"] == pytest.approx(HERE[0], abs=0.3)


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_record_keeps_a_labelled_survey_however_it_is_stopped(hall, tmp_path, how):
    out, journal = tmp_path / "p1.parquet", tmp_path / "p1.unfinished.csv"
    options = ["--broker", hall.broker_url, "--tag", TAG.lower(), "--at", "3,3,1.2", "--seconds", 100, "--out", out]
    process = hall.crossfix(how.name, "record", hall.site_file, *options)
    wait_for(lambda: journal.read_text().count("\n") > (450 if how == signal.SIGINT else 50))
    process.send_signal(how)
    process.wait(30)
    saved = out if how == signal.SIGINT else journal
    assert list(tmp_path.iterdir()) == [saved]
    joined = load_joined(load_site(hall.site_file), [saved])
    assert (joined.truth_m == HERE).all() and (np.diff(joined.sequence) > 0).all() and joined.heard(3).mean() > 0.8
    if how == signal.SIGINT:
        assert joined.sequence.max() > 65_535 and f"{THIRD}: " in hall.log(how.name)
    assert "never replaces a file" in run_crossfix("record", hall.site_file, *options).stderr


def test_record_names_the_tags_that_it_heard_instead(hall, tmp_path):
    result = run_crossfix(
        "record", hall.site_file, "--broker", hall.broker_url, "--tag", "x", "--seconds", 2, "--out", tmp_path
    )
    assert f"They heard {TAG}" in result.stderr and not list(tmp_path.iterdir())


def test_doctor_finds_nothing_wrong_with_a_sound_site(hall):
    result = run_crossfix("doctor", hall.site_file, "--broker", hall.broker_url, "--seconds", 3)
    assert result.returncode == 0 and "server: publishes positions" in result.stdout, result.stdout


def test_doctor_follows_a_broken_site(lab):
    site_file, other_file = lab.folder / "site.toml", lab.folder / "other.toml"
    run_crossfix("import", write_config(lab.folder), "--out", site_file, check=True)
    other_file.write_text(site_file.read_text().replace("BRD4191A", "BRD4185A"))
    doctor = ["doctor", site_file, "--broker", lab.broker_url, "--seconds", 2]
    assert "PROBLEM broker: cannot reach the broker" in run_crossfix(*doctor).stdout
    closed = lab.mosquitto("allow_anonymous false")
    assert "Try: check the user name, password" in run_crossfix(*doctor).stdout
    closed.terminate(), closed.wait()
    lab.mosquitto()
    lab.anchor(other_file, FIRST, "--source", "silabs"), lab.anchor(site_file, SECOND, "--source", "silabs")
    client = lab.client("crossfix/hall/status/+")
    wait_for(lambda: len(dict(client.received)) == 2)

    def send(number):
        for locator in (FIRST, THIRD, "ble-pd-0A0000000009"):
            client.publish(f"silabs/aoa/iq_report/{locator}/{TAG}", json.dumps(iq_report(FIRST, HERE, number)))

    with repeating(send, 0.05):
        result = run_crossfix(*doctor)
    assert result.returncode == 1
    for words in (
        "repeats every 33 samples",
        f"{FIRST}: runs another site file",
        f"{SECOND}: silent",
        f"{THIRD}: is not running, though its hardware sends reports",
        "ble-pd-0A0000000009: hardware sends reports under this id, which is not in the site",
        "server: is not running",
    ):
        assert words in result.stdout, result.stdout


def test_ublox_lines_without_a_counter_become_positions(lab, room, room_file):
    lab.mosquitto()
    lab.serve(room_file, "--history", "off")
    own_port, shared_port = free_port(), free_port()
    ports = [own_port, shared_port, shared_port]
    lab.anchor(room_file, "a1", "--source", "ublox", "--input", f"udp://127.0.0.1:{own_port}")
    lab.anchor(room_file, "a2", "--id", "a3", "--source", "ublox", "--input", f"udp://127.0.0.1:{shared_port}")
    client = lab.client("crossfix/room/positions")
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as relay:

        def send(number):
            for anchor, port in enumerate(ports):
                relay.sendto(uudf(room, anchor, HERE, 250 * number + 9000 * anchor).encode(), ("127.0.0.1", port))

        with repeating(send, 0.25):
            raw = wait_for(lambda: [row["raw"] for row in client.rows if row["anchors"] == 3])[0]
    assert (raw["x_m"], raw["y_m"]) == pytest.approx(HERE[:2], abs=0.25)
