"""Shipping a model through a broker that limits the size of a message."""

import shutil
import threading
from contextlib import ExitStack

import pytest

from crossfix.anchor_node.shipped.start import open_receiver
from crossfix.cli.options import DEMO_FOLDER
from crossfix.fusion_server.assembly import assemble
from crossfix.fusion_server.commissioning.task import Commissioning
from crossfix.fusion_server.editing.store import SiteStore
from crossfix.locating.engines import open_engine
from crossfix.shared.site.watch import SiteWatch
from crossfix.shared.transport import retained
from crossfix.shared.transport.address import BrokerAddress
from crossfix.shared.transport.drops import Drops
from crossfix.shared.transport.task import TaskRunner
from tests.live import needs_mosquitto, wait_for
from tests.shipping import open_for_anchors

pytestmark = [needs_mosquitto, pytest.mark.slow]


@pytest.mark.parametrize("limit", ["max_packet_size", "message_size_limit"])  # One hangs up, and one drops silently.
def test_too_low_a_limit_is_reported_and_128_kb_is_enough(lab, monkeypatch, caplog, limit):
    monkeypatch.setattr(retained, "PATIENCE_S", 0.6)
    site_file = shutil.copy(DEMO_FOLDER / "site.toml", lab.folder / "site.toml")
    watch = SiteWatch(site_file, DEMO_FOLDER / "bundle", lambda site: open_engine(site, DEMO_FOLDER / "bundle"))
    server = Commissioning(assemble(*watch.first, Drops()).view, watch, SiteStore(site_file))
    address, stop = BrokerAddress.parse(lab.broker_url), threading.Event()
    anchor = open_receiver("a1", address, "demo", lab.folder / "state", open_for_anchors)
    broker = lab.mosquitto(f"allow_anonymous true\n{limit} 32000")
    with ExitStack() as stack:
        shipper, _ = (stack.enter_context(TaskRunner(task, address, stop, logged=False)) for task in (server, anchor))
        assert "of 65,536 bytes on crossfix/demo/rollout/model/0" in wait_for(lambda: shipper.retained.problem)
        assert caplog.text.count("let it take messages of 128 kB") == 1
        broker.terminate()
        broker.wait()
        lab.mosquitto(f"allow_anonymous true\n{limit} 128000")
        assert wait_for(anchor.take)[1].bundle_id == watch.first[1].bundle_id
        wait_for(lambda: shipper.retained.problem is None)
