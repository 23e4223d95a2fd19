"""What is deleted stays in no file beside the history."""

import os
import time
from pathlib import Path

import orjson

from crossfix.fusion_server.assets.ledger import Asset, Ledger, Period
from crossfix.fusion_server.history.assets import write_ledger
from crossfix.fusion_server.history.changes import Changes
from crossfix.fusion_server.history.spool import Spool
from crossfix.fusion_server.history.store import Store
from crossfix.fusion_server.outputs.outbox import Letter, Outbox
from tests.fusion_server.history.rows import sample, stored_tags


def test_a_deleted_tag_goes_from_every_leftover_and_the_others_stay(site, writer):
    changes = Changes([sample(tag, time.time()) for tag in ("private", "other")])
    displaced = Store("h.db.displaced-17")
    displaced.write(changes)
    with displaced.database.writing() as connection:
        write_ledger(
            connection, Ledger(), Ledger({"x": Asset("private")}, {"private": (Period("private", asset="x"),)})
        )
    displaced.database.close()
    unwritten = Spool(Path("h.db"), site.changed(name="earlier-name"), [0]).save(changes)
    Path("h.db.unwritten-0-0-1.json").write_bytes(orjson.dumps(changes)[:-20])
    (killed := Path(".h.db.0123456789ab.partial")).write_text("private")
    os.utime(killed, (0, 0))
    (in_hand := Path(".h.db.ba9876543210.partial")).touch()
    outbox = Outbox(Path("h.db.webhooks"), ["receiver"])
    outbox.add([Letter(tag, "tag.lost", tag, time.time(), tag.encode()) for tag in ("private", "other")], {})
    outbox.close()

    running = writer("h.db")
    running.store.write(changes)
    assert running.erase("private", time.time()) == (1, [])
    assert [path.name for path in Path().iterdir() if b"private" in path.read_bytes()] == []
    assert stored_tags("h.db.displaced-17") == ["other"]
    assert all(b"other" in path.read_bytes() for path in (unwritten, Path("h.db.webhooks")))
    assert in_hand.exists()


def test_a_leftover_that_cannot_be_cleaned_is_named(writer):
    Path("h.db.displaced-17").write_text("private " * 50)
    (failure,) = writer("h.db").erase("private", time.time()).failures
    assert "h.db.displaced-17 is not an SQLite database" in failure
