"""Giving anchors their logins."""

import pytest
from typer.testing import CliRunner

from crossfix.cli.app import app


def crossfix(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)))


@pytest.fixture
def folder(room_file, tmp_path):
    options = ["--broker-host", "192.0.2.7", "--input", "/dev/ttyUSB2"]
    assert crossfix("init", "--site", room_file, "--deploy", tmp_path / "deploy", *options).exit_code == 0
    return tmp_path / "deploy"


def users(folder):
    lines = (folder / "credentials/broker/passwords").read_text().splitlines()
    return {line.partition(":")[0].removeprefix("anchor-") for line in lines if line.startswith("anchor-")}


def anchors_files(folder):
    return {path: path.read_bytes() for path in folder.glob("anchors/*/[!.]*")}


def test_a_renamed_or_new_anchor_changes_no_other_anchors_folder(folder):
    before, site_file = anchors_files(folder), folder / "site/site.toml"
    assert {path.name for path in before} == {"password", "broker.crt", "crossfix-anchor.service"}
    site_file.write_text(site_file.read_text().replace('"a1"', '"door"'))
    result = crossfix("enrol", folder, "spare")
    assert [line.rpartition("/")[2] for line in result.output.splitlines()[1:]] == ["anchor-spare", "anchor-door"]
    assert users(folder) == {"door", "a2", "a3", "a4", "spare"}
    assert before.items() <= anchors_files(folder).items()
    unit = (folder / "anchors/anchor-spare/crossfix-anchor.service").read_text()
    assert "--source ublox --input /dev/ttyUSB2" in unit
    assert "mqtts://anchor-spare@192.0.2.7:8883" in unit
    assert "has its login" in crossfix("enrol", folder).output
    assert "spare" in users(folder)


def test_writing_the_deployment_again_never_loses_the_editors_work(folder, room_file):
    site_file, options = folder / "site/site.toml", ["--deploy", folder, "--broker-host", "192.0.2.7"]
    site_file.write_text(edited := site_file.read_text().replace('"a1"', '"door"'))
    assert crossfix("init", "--site", site_file, *options).exit_code == 0
    assert "has been changed since" in str(crossfix("init", "--site", room_file, *options).exception)
    assert site_file.read_text() == edited


def test_revoking_ends_a_spares_login_and_renews_an_anchors(folder):
    crossfix("enrol", folder, "spare")
    before = (folder / "anchors/anchor-a1/password").read_text()
    assert crossfix("enrol", folder, "spare", "a1", "--revoke").exit_code == 0
    assert users(folder) == {"a1", "a2", "a3", "a4"}
    assert before != (folder / "anchors/anchor-a1/password").read_text()
    assert "no login for 'a9'" in str(crossfix("enrol", folder, "a9", "--revoke").exception)


@pytest.mark.parametrize("name", ["server", "server-1", "server-api", "a1 ", "x\ntopic readwrite #", "x" * 65])
def test_no_id_gets_anothers_rights(folder, name):
    before = (folder / "credentials/broker/acl").read_text()
    assert "id " in str(crossfix("enrol", folder, name).exception)
    assert (folder / "credentials/broker/acl").read_text() == before
