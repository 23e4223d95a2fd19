"""Searching all of a running server's memory for tags' ids. A store that is not registered, or has no limit, shows."""

import gc
import time
from collections import deque
from types import FunctionType, ModuleType

import numpy as np
import pytest
import sqlalchemy as sa

from crossfix.fusion_server.assembly import assemble
from crossfix.fusion_server.history.store import Store
from crossfix.fusion_server.history.writer import HistoryWriter
from crossfix.fusion_server.tags import stores
from crossfix.joining import measurements
from crossfix.locating.engines import open_engine
from crossfix.locating.seen import Seen
from crossfix.shared.columns import Columns
from crossfix.shared.reports import Joined
from crossfix.shared.site import BUILTIN
from crossfix.shared.transport.drops import Drops
from crossfix.shared.transport.telemetry import Telemetry, telemetry_messages
from crossfix.survey.checks import checker, samples
from tests.bus import Bus
from tests.fusion_server.rest import ZONES
from tests.helpers import plane_waves

RULES = [
    {"name": "in", "when": "enters", "zone": "west"},
    {"name": "out", "when": "leaves", "zone": "west"},
    {"name": "crowd", "when": "too_many", "zone": "west", "limit": 1},
]
#: Beside code and the test's own bus, the parameters with which SQLAlchemy first compiled each statement.
NOT_SEARCHED = (type, ModuleType, FunctionType, Bus, sa.Engine)
#: These are limited by their length, whatever the number of tags in them.
LOGS = {"Recent._batches", "EventLog._recent", "LiveChecks.recent"}


def ids_held(root, prefix, *, skip=()):
    """Return the ids with some prefix that can be reached from an object, by the last attribute on the way to each."""
    found, seen, queue = {}, {id(each): each for each in skip}, deque([(root, "")])
    while queue:
        thing, path = queue.popleft()
        if isinstance(thing, str):
            if prefix in thing:
                found.setdefault(path, set()).add(thing)
        elif id(thing) not in seen and not isinstance(thing, NOT_SEARCHED):
            seen[id(thing)] = thing
            if isinstance(thing, np.ndarray):
                parts = thing.ravel().tolist() if thing.dtype.kind in "OU" else []
            elif isinstance(thing, dict):
                parts = [part for item in [*thing.items()] for part in item]
            else:
                parts = gc.get_referents(thing)
            is_ours = type(thing).__module__.startswith("crossfix") and hasattr(thing, "__dict__")
            if is_ours and not isinstance(thing, Columns | Joined | Seen):
                queue += [(part, f"{type(thing).__name__}.{name}") for name, part in vars(thing).items()]
            queue += [(part, path) for part in parts]
    return found


def send(bus, tags, *, anchors=4):
    for tag in tags:
        reports = plane_waves(bus.site, [[3, 3, 1.2]], tag=tag, first_sequence=round(2 * bus.now_s))
        bus.hear(reports[reports.anchor < anchors])
    bus.wait(0.5, 0.25)


@pytest.mark.parametrize(
    ("model", "history", "teams"),
    [
        pytest.param(None, False, [None], id="measurements"),
        pytest.param(BUILTIN, True, [None], id="latents and a history"),
        pytest.param(None, True, [[0], [1], []], id="workers"),
        pytest.param(None, True, [None, []], id="one server, and one for the API"),
    ],
)
def test_a_deleted_tag_is_nowhere_in_memory(room, tmp_path, model, history, teams):
    site = room.changed(zones=ZONES, alerts=RULES, joining={"partitions": 2}, tracking={"gone_s": 3600})
    bus, servers = Bus(site, engine := open_engine(site, model)), []
    for anchor in range(len(site.anchors)):
        bus.start_anchor(anchor, engine, truth=True)
    for own in teams:
        writer = HistoryWriter(Store(str(tmp_path / "h.db")), site, Drops(), own) if history else None
        servers.append(server := assemble(site, engine, Drops(), writer, own, bus.server.utc_s))
        bus.nodes[server.node.name] = server.node
    # A deletion itself is remembered for a minute.
    notes, tags = [node.stores.forgotten for node, _ in servers], [f"private-{n}" for n in (1, 4)]

    def held():
        for node, _ in servers:
            node.checks.wait()
        return ids_held(servers, "private-", skip=notes)

    said = [Telemetry(tag=tag, button="press", battery_low=True) for tag in tags]
    for node, _ in servers:
        node.telemetry.inbox.step(telemetry_messages(node.topics, "gateway", said), 0)
    for anchors in (4, 4, 4, 4, 1):
        send(bus, [*tags, "other"], anchors=anchors)
    assert {"LatestPositions.by_tag", "Tracker._rows", "TagRules._present", "PressCounter._bursts"} <= held().keys()
    for tag in tags:
        servers[-1].view.request_deletion(tag)
    for _ in range(4):
        send(bus, ["other"])
    for _ in range(100):  # The history's own thread has yet to write that they are gone.
        bus.wait(0.25, 0.25)
        if not (left := held()):
            break
        time.sleep(0.05)
    for node, _ in servers:
        node.close()
    assert left == {}


def test_no_store_grows_with_the_number_of_ids(room, monkeypatch):
    for name in ("MAX_RHYTHMS", "MAX_LOST", "MAX_STRANGERS", "MAX_TRUTHS", "MAX_SPELLINGS"):
        monkeypatch.setattr(stores, name, 5)
    for module in (measurements, samples):
        monkeypatch.setattr(module, "MAX_TAGS", 5)
    monkeypatch.setattr(checker, "FULL_LOT", 5)
    monkeypatch.setattr(checker, "LOT_FIXES", 5)
    site = room.changed(zones=ZONES, alerts=RULES[1:], tracking={"max_tags": 5, "gone_s": 2, "stale_s": 1})
    bus = Bus(site, open_engine(site))
    for batch in range(20):
        send(bus, [f"stranger-{batch}-{n}" for n in range(3)], anchors=4 if batch % 4 else 1)
    bus.server.checks.wait()
    large = {path for path, ids in ids_held(bus.server, "stranger-").items() if len(ids) > 15}
    assert large == LOGS
