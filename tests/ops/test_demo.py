import re
import signal
from pathlib import Path

import numpy as np
import psutil
import pytest

import crossfix
from crossfix.cli.options import DEMO_FOLDER
from tests.helpers import run_crossfix
from tests.live import free_port, get_json, needs_mosquitto, wait_for

pytestmark = pytest.mark.slow

SITE, BUNDLE = DEMO_FOLDER / "site.toml", DEMO_FOLDER / "bundle"


def start_demo(lab, *options):
    """Return the process and the URL of its tags."""
    demo = lab.crossfix("demo", "demo", "--port", free_port(), "--broker-port", lab.port, *options)
    return demo, lambda: wait_for(lambda: re.search(r"curl (\S+)", lab.log("demo")))[1]


def test_the_demo_locates_survives_an_anchor_and_leaves_nothing_behind(lab):
    demo, url = start_demo(lab)

    def tags_with(anchors):
        tags = get_json(url())["tags"]
        return len(tags) == 5 and all(tag["anchors"] == anchors for tag in tags) and tags

    assert (
        np.median(
            [np.hypot(t["x_m"] - t["true_x_m"], t["y_m"] - t["true_y_m"]) for t in wait_for(lambda: tags_with(4))]
        )
        < 1
    )
    children = psutil.Process(demo.pid).children()
    assert len(children) == 6
    assert not any("libtorch" in region.path for child in children for region in child.memory_maps())
    next(child for child in children if "--id=a3" in child.cmdline()).kill()
    wait_for(lambda: tags_with(3))
    demo.send_signal(signal.SIGINT)
    assert demo.wait(30) == 0
    assert not psutil.wait_procs(children, 5)[1]
    assert "Traceback" not in lab.log("demo")
    assert [path.name for path in lab.folder.iterdir()] == ["demo.log"]


def test_the_cabin_boards_on_a_copy_of_its_site_and_a_killed_demo_takes_its_processes_along(lab):
    demo, url = start_demo(lab, "--scene", "cabin")
    assert wait_for(lambda: get_json(url())["tags"])[0]["tag"].startswith("seat-")
    wait_for(lambda: get_json(url())["total"] > 90)  # From an empty cabin that would take six minutes.
    children = psutil.Process(demo.pid).children()
    (site_file,) = {Path(word) for child in children for word in child.cmdline() if word.endswith(".toml")}
    assert site_file.read_text() == (DEMO_FOLDER / "cabin.toml").read_text()
    assert not site_file.resolve().is_relative_to(DEMO_FOLDER.resolve())  # Or the editor would change the package's.
    demo.kill()
    wait_for(lambda: not any(child.is_running() and child.status() != "zombie" for child in children))


@needs_mosquitto
def test_a_replay_gives_the_positions_of_locate(lab):
    recording = lab.folder / "walk.csv"
    assert run_crossfix("simulate", SITE, "--out", recording, "--duration-s", 4, "--tags", 3).returncode == 0
    site = lab.folder / "patient.toml"  # So that a busy test machine misses no deadline.
    site.write_text(SITE.read_text().replace("[joining]", "[joining]\nspread_s = 0.7"))
    lab.mosquitto()
    listener = lab.client("crossfix/demo/positions")
    lab.crossfix(
        "demo",
        "demo",
        "--site",
        site,
        "--model",
        BUNDLE,
        "--replay",
        recording,
        "--broker",
        lab.broker_url,
        "--port",
        free_port(),
    )
    offline = crossfix.locate(crossfix.load_site(SITE), recording, model=BUNDLE).to_pylist()
    wait_for(lambda: len(listener.rows) >= len(offline) == 120)
    live = {(row["tag"], row["sequence"]): row["raw"] for row in listener.rows}
    for row in offline:
        assert live[row["tag"], row["sequence"]] == pytest.approx(
            {key: row[key] for key in ("x_m", "y_m", "z_m", "radius95_m", "floor", "inside")}, abs=1e-3
        )


@pytest.mark.parametrize("command", [["demo", "--site"], ["serve"], ["anchor", "--id", "a1"]])
def test_a_bundle_of_another_site_is_refused(room_file, command):
    result = run_crossfix(*command, room_file, "--model", BUNDLE)
    assert result.returncode == 1
    assert "does not fit site 'room': anchor 'a1' has another" in result.stderr
