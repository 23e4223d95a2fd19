"""`crossfix users`."""

import shutil
import sqlite3
import threading
from contextlib import closing
from pathlib import Path

import pytest
from typer.testing import CliRunner

from crossfix.cli.app import app
from crossfix.shared.errors import InputError
from crossfix.shared.site import load_site
from tests.fusion_server.accounts.people import PASSWORD, audit, bearer, sign_in, try_password, worker
from tests.live import wait_for

RELEASED = Path(__file__).parents[2] / "released" / "0.2.0"


def users(*words, typed=""):
    return CliRunner().invoke(app, ["users", *words], input=typed, catch_exceptions=False).output.splitlines()


@pytest.fixture
def deployment(tmp_path):
    """The working folder is a deployment of release 0.2.0, with that release's history."""
    for name in ("docker-compose.yml", "site/site.toml"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        shutil.copy(RELEASED / "deployment" / name, tmp_path / name)
    (tmp_path / "history").mkdir()
    shutil.copy(RELEASED / "history.db", tmp_path / "history")
    with closing(sqlite3.connect("history/history.db")) as history:
        (name,) = history.execute("SELECT site FROM crossfix_meta").fetchone()
    return load_site(RELEASED / "deployment/site/site.toml").changed(name=name)


def test_users_are_managed_in_a_deployments_folder_while_it_runs(deployment):
    added = users("add", "ana", "--role", "Operator", "--kind", "pump", "--kind", "bed", typed=PASSWORD + "\r\n")
    assert added == ["Added user ana (operator; only pump, bed) in history/history.db."]
    with worker(deployment, "history/history.db") as api:
        ana, random = sign_in(api, "ana"), users("add", "ben", "--role", "admin")[-1]
        program = bearer(users("add", "wms", "--role", "viewer", "--key", "--live-only")[-1])
        assert api.get("/history", headers=sign_in(api, "ben", random)).json()["positions"]
        assert api.get("/history", headers=program).status_code == 403

        users("change", "ana", "--role", "viewer")
        users("change", "wms", "--no-limits")
        assert users("list") == ["user ana (viewer; only pump, bed)", "user ben (admin)", "key wms (viewer)"]
        users("reset", "ben", typed="battery staple")
        assert [try_password(api, "ben", each).status_code for each in (random, "battery staple")] == [401, 204]
        users("remove", "ana")
        wait_for(lambda: api.get("/me", headers=ana).status_code == 401, 5)
        commands = [entry["request"].split()[-1] for entry in audit(api, who="command line")]
        assert commands == ["add", "add", "add", "change", "change", "reset", "remove"]


def test_a_history_is_not_migrated_under_the_earlier_releases_server(deployment, monkeypatch):
    def write(statement):
        with closing(sqlite3.connect("history/history.db")) as history, history:
            history.execute(statement)

    monkeypatch.setattr("crossfix.ops.accounts.BEAT_S", 0.5)
    write("INSERT INTO crossfix_writers VALUES ('old', 'host', 1, '[0]', 1, 0)")
    done = threading.Event()

    def beat():
        while not done.wait(0.05):
            write("UPDATE crossfix_writers SET beats = beats + 1")

    (server := threading.Thread(target=beat)).start()
    try:
        with pytest.raises(InputError, match="upgrade that server first"):
            users("list")
    finally:
        done.set()
        server.join()
    assert users("list") == ["There are none."]


def test_beside_a_site_file_it_takes_the_history_that_serve_would(tmp_path):
    with pytest.raises(InputError, match="give the server's --history"):
        users("add", "ana", "--role", "viewer")
    shutil.copy(RELEASED / "tuned/site.toml", tmp_path)
    with pytest.raises(InputError, match="there is no history"):
        users("list")
    assert f"in crossfix-{load_site(Path('site.toml')).name}.db." in users("add", "ana", "--role", "viewer")[0]
    with pytest.raises(InputError, match="no user or key 'ben'"):
        users("remove", "ben")
