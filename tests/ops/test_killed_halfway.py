"""A process is killed at each step of changing its files, and the next one must find them whole."""

import os
import shutil
import signal
import sys
from itertools import count

import pytest

from crossfix.anchor_node.shipped.start import open_receiver
from crossfix.fusion_server.editing.store import SiteStore
from crossfix.shared.site import load_site
from crossfix.shared.transport.address import BrokerAddress
from crossfix.shared.transport.broker import Message
from crossfix.shared.transport.offer import make_offer, pieces_of
from crossfix.shared.transport.status import Status
from crossfix.shared.transport.topics import Topics
from tests.helpers import ROOM_TOML

pytestmark = pytest.mark.slow


def after_each_kill(folder, work):
    """Yield after `work` was killed at its first step on a file in a folder, then at its second, and so on.

    The folder is put back as it was before each run. The last run is not killed.
    """
    saved = shutil.copytree(folder, folder.with_name("as it was"))
    for fatal in count(1):
        shutil.rmtree(folder)
        shutil.copytree(saved, folder)
        if (child := os.fork()) == 0:
            _work_until(fatal, folder, work)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        assert status in (0, -signal.SIGKILL)
        yield
        if status == 0:
            return


def _work_until(fatal, folder, work):
    steps = count(1)

    def note(event, arguments):
        on_file = event in ("open", "os.rename", "os.remove", "os.mkdir") and str(folder) in str(arguments[0])
        if on_file and next(steps) == fatal:
            os.kill(os.getpid(), signal.SIGKILL)

    try:
        sys.addaudithook(note)
        work()
        os._exit(0)
    finally:
        os._exit(1)


def test_a_save_of_the_site(tmp_path):
    (folder := tmp_path / "site").mkdir()
    (folder / "site.toml").write_text(f"# Written by hand.{ROOM_TOML}")
    store, found = SiteStore(folder / "site.toml"), []

    def name_tag(name):
        store.update(lambda values: values.update(tags={"t1": name}), name)

    for _ in after_each_kill(folder, lambda: name_tag("Pump")):
        found.append(load_site(store.site_file).tags.get("t1"))
        name_tag("Bed")
        states = [store.revisions.get(revision.number)[0] for revision in store.revisions.all()]
        assert states[-1].decode() == f"# Written by hand.{ROOM_TOML}"
        assert any(b"Pump" in state for state in states) == (found[-1] == "Pump")
    assert found == sorted(found, key=bool) and {*found} == {None, "Pump"}


def test_an_anchor_that_takes_a_rollout(room, tmp_path):
    (folder := tmp_path / "state").mkdir()
    topics, found = Topics(room.name), []
    oldest, old, new = (room.changed(joining={"spread_s": spread_s}) for spread_s in (0.1, 0.2, 0.3))

    def start():
        return open_receiver("a1", BrokerAddress("broker", 1), room.name, folder, lambda *_: None)

    def offered(receiver, site):
        offer, files = make_offer(site, None)
        messages = [
            Status(online=True, revision=site.revision).message(topics, "server"),
            Message(topics.rollout, offer.model_dump_json().encode()),
            Message(topics.piece("site", 0), *pieces_of(files["site"])),
        ]
        receiver.step(messages, 0)
        return receiver.take()

    for site in (oldest, old):
        offered(start(), site)
    for _ in after_each_kill(folder, lambda: offered(start(), new)):
        running = (receiver := start()).take()[0]
        found.append(running.joining.spread_s)
        assert (offered(receiver, new) or [running])[0].revision == new.revision == start().take()[0].revision
        assert len(list(folder.glob("*/package-*"))) <= 3
    assert found == sorted(found) and {*found} == {0.2, 0.3}
