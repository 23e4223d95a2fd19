import math
import os
import socket
import subprocess
import sys
import threading
import time
from contextlib import nullcontext

import pytest

from crossfix.fusion_server.history import claim, lease
from crossfix.fusion_server.history.changes import Changes
from crossfix.fusion_server.history.database import RefusedError, UnavailableError
from crossfix.fusion_server.history.schema import present, writers
from crossfix.fusion_server.history.store import Store
from tests.fusion_server.history.rows import hear, sample, stored_tags
from tests.live import wait_for


def test_another_site_is_refused_before_its_retention_removes_anything(location, site, writer):
    first = writer(location)
    first.store.write(Changes([sample("a", time.time() - 5 * 86_400)]))
    first.close()
    with pytest.raises(RefusedError, match=r"history of site 'room'.*--adopt-history"):
        writer(location, site.changed(name="annex", history={"retention_days": 1}))
    assert stored_tags(location) == ["a"]


def test_a_renamed_site_adopts_its_history_but_not_from_a_running_server(location, site, writer):
    first, renamed = writer(location), site.changed(name="hall")
    hear(first, "a")
    with pytest.raises(RefusedError, match="already writing"):
        writer(location, renamed, adopt=True)
    first.close()
    writer(location, renamed, adopt=True).close()
    assert (writer(location, renamed).healthy, stored_tags(location)) == (True, ["a"])


def test_each_partition_has_one_writer(location, site, writer):
    split = site.changed(joining={"partitions": 4})
    running = [writer(location, split, own) for own in ([0, 1], [2], [], [])]
    for other_site, own in ((split, [1, 3]), (site.changed(joining={"partitions": 8}), [7])):
        with pytest.raises(RefusedError, match=rf"process {os.getpid()} .* already writing partitions"):
            writer(location, other_site, own)
    running[0].close()
    assert all(each.healthy for each in [writer(location, split, [1, 3]), *running[1:]])


@pytest.mark.parametrize(
    ("host", "lease_s"), [(socket.gethostname(), math.inf), ("elsewhere", 0.3)], ids=["here", "afar"]
)
def test_a_dead_writers_partitions_are_free(location, writer, monkeypatch, host, lease_s):
    monkeypatch.setattr(claim, "LEASE_S", lease_s)
    with subprocess.Popen([sys.executable, "-S", "-c", ""]) as ended, Store(location).database.writing() as connection:
        share = {"partitions": [0], "partition_count": 1}
        connection.execute(writers.insert().values(id="dead", host=host, pid=ended.pid, beats=7, **share))
    assert writer(location).healthy


def test_a_paused_writer_that_was_replaced_writes_no_more_and_stops_its_server(location, writer, monkeypatch):
    stop, stalled, resume = threading.Event(), threading.Event(), threading.Event()
    paused = writer(location, on_refusal=stop.set)
    write = paused.store.write

    def stall(*arguments):
        stalled.set()
        resume.wait(60)
        return write(*arguments)

    monkeypatch.setattr(paused.store, "write", stall)
    hear(paused, "late")
    wait_for(stalled.is_set)
    with monkeypatch.context() as patch:
        patch.setattr(claim, "LEASE_S", 0.3)
        successor = writer(location)
    resume.set()
    wait_for(stop.is_set)
    assert ("already writing" in str(paused.failure), successor.healthy, stored_tags(location)) == (True, True, [])


@pytest.mark.parametrize("is_replaced", [False, True])
def test_a_write_that_outlasts_the_lease_goes_through_unless_the_claim_is_gone(
    location, writer, monkeypatch, is_replaced
):
    lone, stalled, resume = writer(location), threading.Event(), threading.Event()
    database, write = lone.store.database, lone.store.write
    monkeypatch.setattr(lone.store, "write", lambda *given: (stalled.set(), resume.wait(60), write(*given))[-1])
    wait_for(stalled.is_set)  # The thread that renews the claim gets no turn.
    monkeypatch.setattr(lease, "HOLD_S", 0.05)
    monkeypatch.setattr(claim, "LEASE_S", 0.3)
    try:
        if is_replaced:
            writer(location)
        with pytest.raises(UnavailableError) if is_replaced else nullcontext(), database.writing() as connection:
            connection.execute(present.insert().values(tag="slow"))
            time.sleep(0.1)
        assert not lone.lease.is_held() and lone.lease.may_answer()
        with database.reading() as connection:
            assert connection.scalars(present.select()).all() == ["slow"] * (not is_replaced)
    finally:
        resume.set()
