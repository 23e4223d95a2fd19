import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

from crossfix.fusion_server.history.backup import back_up, restore
from crossfix.fusion_server.history.changes import Changes
from crossfix.fusion_server.history.database import RefusedError
from crossfix.fusion_server.history.store import Filter, Store
from crossfix.fusion_server.tags.records import event_at
from crossfix.shared.errors import InputError
from tests.fusion_server.history.rows import hear, sample, stored_tags
from tests.live import wait_for
from tests.models.paper_helpers import invoke
from tests.test_docs import blocks

pytestmark = pytest.mark.slow


def contents(location):
    store = Store(location)
    return (
        store.positions(Filter(), None, 100),
        store.events(Filter(), 0, 100),
        store.last_known(),
        store.last_event_id(),
    )


@pytest.mark.parametrize("into", ["sqlite", "postgresql"])
def test_a_live_history_is_backed_up_and_restored_to_either_database(location, into, site, writer, request):
    running = writer(location)
    rows = [sample("a", time.time(), ("west", "Bühne"), "first"), sample("b", time.time(), inside=False)]
    running.store.write(Changes(rows, [event_at(rows[0], "enter", "west", time.time())], {"a": True}))
    for _ in range(2):  # The second replaces the first.
        assert "2 positions and 1 events" in invoke("backup", location, "--out", "backup.db")
    assert [(path.name, path.stat().st_mode & 0o077) for path in Path().glob("backup*")] == [("backup.db", 0)]

    target = "new.db" if into == "sqlite" else request.getfixturevalue("postgres").new_database()
    assert "2 positions and 1 events" in invoke("restore", "backup.db", "--history", target)
    assert contents(target) == contents(location)
    assert writer(target).healthy
    with pytest.raises(RefusedError, match="site 'room'"):
        writer(target, site.changed(name="annex"))
    with pytest.raises(InputError, match=r"away first|holds a history already"):
        restore(Path("backup.db"), target)


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
@pytest.mark.parametrize("name", ["history.db", "new/history.db"])
def test_what_root_restores_belongs_to_the_folders_owner(writer, name):
    writer("h.db")
    back_up("h.db", Path("backup.db"))
    (folder := Path("history")).mkdir(0o700)
    os.chown(folder, 1883, 1884)
    restore(Path("backup.db"), str(folder / name))
    assert {(path.stat().st_uid, path.stat().st_gid) for path in folder.rglob("*")} == {(1883, 1884)}
    assert (folder / name).stat().st_mode & 0o777 == 0o600


def test_slips_destroy_nothing(writer):
    first, second = writer("h.db"), writer("other.db")
    Path("notes.txt").write_text("mine\n" * 50)
    for source, out, force, cause in [
        ("h.db", "h.db", True, "also an input"),
        ("h.db", "other.db", True, "in use"),
        ("h.db", "notes.txt", False, "--force"),
        ("missing.db", "backup.db", False, "no file missing.db"),
        ("notes.txt", "backup.db", False, "notes.txt: file is not a database"),
    ]:
        with pytest.raises(InputError, match=cause):
            back_up(source, Path(out), force=force)
    assert (first.healthy, second.healthy, Path("notes.txt").read_text()) == (True, True, "mine\n" * 50)
    assert not [*Path().glob("*backup*"), *Path().glob("missing*")]


def test_the_manuals_steps(writer):
    back_up_steps, restore_steps = blocks("docs/guides/history.md", "sh")[-2:]
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    running = writer("crossfix-room.db")
    hear(running, "monday")
    wait_for(lambda: running.written)
    subprocess.run(["sh", "-ec", back_up_steps], check=True, env=environment)
    hear(running, "tuesday")
    running.close()
    subprocess.run(["sh", "-ec", restore_steps], check=True, env=environment)
    assert writer("crossfix-room.db").healthy
    assert (stored_tags("crossfix-room.db"), stored_tags("old/crossfix-room.db")) == (["monday"], ["monday", "tuesday"])
