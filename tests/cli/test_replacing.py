"""What each command replaces, and what it leaves."""

import shutil

import numpy as np
import pytest
from typer.testing import CliRunner

from crossfix.cli.app import app
from crossfix.files.recording import write_recording
from crossfix.shared.errors import InputError
from tests.helpers import ROOM_TOML, plane_waves

pytestmark = pytest.mark.slow

COMMANDS = {
    "simulate": "simulate site.toml --duration-s 0.2 --out",
    "locate": "locate site.toml survey-2.parquet --out",
    "import": "import angles.csv --site site.toml --out",
}


def run(line):
    result = CliRunner().invoke(app, line.split(), catch_exceptions=False)
    assert result.exit_code == 0, result.output


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, room):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "site.toml").write_text(ROOM_TOML)
    (tmp_path / "angles.csv").write_text("time_s,tag,anchor,azimuth_deg\n1,t,a1,10\n1,t,a2,-5\n")
    for number in (1, 2):
        points_m = np.repeat([[2, 2 * number, 1.2], [4, 3, 1.2], [6, 2 * number, 1.2]], 4, axis=0)
        write_recording(room, tmp_path / f"survey-{number}.parquet", [plane_waves(room, points_m)])
    return tmp_path


def assert_refused(line, path, cause="--force"):
    before = path.read_bytes()
    with pytest.raises(InputError, match=cause):
        run(line)
    assert path.read_bytes() == before


@pytest.mark.parametrize("suffix", ["parquet", "csv", "jsonl"])
@pytest.mark.parametrize("name", COMMANDS)
def test_a_table_is_private_and_replaced_only_by_its_own_command(folder, name, suffix):
    assert_refused(f"{COMMANDS[name]} survey-1.parquet", folder / "survey-1.parquet")
    out = folder / f"out.{suffix}"
    for _ in range(2):
        run(f"{COMMANDS[name]} {out.name}")
    assert out.stat().st_mode & 0o777 == 0o600
    others = [line for other, line in COMMANDS.items() if other != name]
    for line in others:
        assert_refused(f"{line} {out.name}", out)
    run(f"{others[0]} {out.name} --force")


def test_calibrate_with_the_outputs_name_forgotten_keeps_the_first_survey(folder):
    line = "calibrate site.toml --out survey-1.parquet survey-2.parquet --force"
    assert_refused(line, folder / "survey-1.parquet", "is a recording's name")


def test_calibrate_replaces_its_site_until_that_is_edited(folder):
    line, out = "calibrate site.toml survey-1.parquet --out new.toml", folder / "new.toml"
    (folder / "new.prior.npz").write_text("mine")
    assert_refused(line, folder / "new.prior.npz")
    (folder / "new.prior.npz").unlink()
    run(line)
    run(line)
    out.write_text(out.read_text() + "# a1 was moved in May.\n")
    assert_refused(line, out, "has been changed since")


def test_a_report_keeps_a_table_of_the_same_name(folder):
    line = "evaluate site.toml survey-1.parquet --report ."
    shutil.copyfile("angles.csv", "anchor-angles.csv")
    assert_refused(line, folder / "anchor-angles.csv")
    assert not list(folder.glob("*.png"))


def test_a_deployment_is_updated_but_keeps_edits(folder):
    line = "init --site site.toml --deploy deploy --broker-host localhost"
    (folder / "plan.svg").write_text("<svg/>")
    floors = '[[floors]]\nname = "ground"\nlevel_m = 0\nplan = { image = "plan.svg", min_m = [0, 0], max_m = [8, 6] }\n'
    run(line)
    (folder / "site.toml").write_text(ROOM_TOML + floors)
    run(line)
    assert (folder / "deploy/site/site.toml").read_text() == ROOM_TOML + floors
    assert (folder / "deploy/site/plan.svg").is_file()
    for name in ("anchors/anchor-a1/crossfix-anchor.service", "credentials/broker/acl"):
        edited = folder / "deploy" / name
        edited.write_text(edited.read_text() + "# mine\n")
        assert_refused(line, edited, "has been changed since")
        run(f"{line} --force")
        assert "# mine" not in edited.read_text()


def test_calibrate_writes_over_its_own_site_file_as_over_any_other(folder):
    line = "calibrate site.toml survey-1.parquet survey-2.parquet --out site.toml"
    assert_refused(line, folder / "site.toml")
    run(f"{line} --force")
    run(line)
    assert (folder / "site.toml").read_text().startswith(ROOM_TOML[:80])
