"""Webhooks, against receivers that accept, refuse and hang."""

import time
from email.utils import formatdate

import httpx
import pytest
import standardwebhooks

from crossfix.fusion_server.assets.edits import Edit
from crossfix.fusion_server.history.store import Store
from crossfix.fusion_server.history.writer import HistoryWriter
from crossfix.fusion_server.outputs import outbox
from crossfix.fusion_server.outputs.endpoint import Endpoint
from crossfix.fusion_server.outputs.integrations import start_outputs
from crossfix.fusion_server.outputs.outbox import Letter, Outbox
from crossfix.fusion_server.outputs.settings import OutputSettings, Webhook, load_outputs
from crossfix.fusion_server.outputs.webhooks import POLL_S, signature
from crossfix.locating.engines import open_engine
from crossfix.shared.errors import InputError
from crossfix.shared.transport.broker import Message
from crossfix.shared.transport.drops import Drops
from tests.bus import Bus
from tests.fusion_server.alerts.stage import ZONES
from tests.helpers import plane_waves
from tests.live import wait_for

SECRET = "whsec_AAECAwQFBgcICQoLDA0ODxAREhMUFRYX"
EAST = ["zone.entered", "alert.raised"]


@pytest.fixture
def start(room, tmp_path):
    """Stop the server if there is one, and start one with some webhooks."""
    rules = [{"name": "Keep out", "when": "enters", "zone": "east"}]
    site, buses = room.changed(zones=ZONES, alerts=rules, tags={"t1": "Cart"}), []

    def start(*webhooks, history=True):
        if buses:
            buses[-1].server.close()
        writer = HistoryWriter(Store(str(tmp_path / "h.db")), site, Drops()) if history else None
        buses.append(Bus(site, open_engine(site), writer, time.time() + 10 * len(buses)))
        settings = OutputSettings(webhooks=[{"secret": SECRET, **webhook} for webhook in webhooks])
        buses[-1].server.dispatch.outputs += start_outputs(settings, buses[-1].view, None)
        return buses[-1]

    yield start
    buses[-1].server.close()


def appear(bus, tag, x_m=6):
    bus.hear(plane_waves(bus.site, [[x_m, 3, 1.2]], tag=tag))
    bus.wait(0.5, 0.25)


def tags(receiver):
    return [message["data"]["tag"] for message in receiver.accepted]


def test_the_signature_matches_a_known_vector():
    key = Webhook(url="http://127.0.0.1", secret=SECRET).key
    assert signature(key, "msg_1", 1_700_000_000, b'{"a":1}') == "v1,YOREwC5BRUvI4ezImQEgEteB7JbPr/Iy2YCZe049/5g="


@pytest.mark.parametrize("history", [True, False])
def test_the_reference_library_accepts_what_is_sent(start, receiver, history):
    everything, alerts_only = receiver(), receiver()
    bus = start({"url": everything.url + "/hook"}, {"url": alerts_only.url, "types": ["alert.raised"]}, history=history)
    appear(bus, "t1")
    bus.wait(152, 1)  # A tag with a single fix is given longer than `gone_s`.
    wait_for(lambda: len(everything.requests) == 4 and alerts_only.requests)
    messages = [standardwebhooks.Webhook(SECRET).verify(r.body, r.headers) for r in everything.requests]
    assert sorted(message["type"] for message in messages) == sorted([*EAST, "tag.lost", "alert.cleared"])
    assert messages[0]["data"] == {"site": "room", **bus.rows("events")[0], "name": "Cart"}
    assert [message["data"] for message in alerts_only.accepted] == [{"site": "room", **bus.rows("alerts")[0]}]
    assert len({request.headers["webhook-id"] for request in everything.requests}) == 4


def test_failures_keep_the_order_and_the_id_and_follow_no_redirect(start, receiver):
    flaky, elsewhere = receiver(), receiver()
    flaky.script = [(500, {}), (307, {"location": elsewhere.url}), (200, {}), (429, {"retry-after": "1"})]
    bus = start({"url": flaky.url})
    for tag in "abc":
        appear(bus, tag, 2)
    wait_for(lambda: tags(flaky) == list("abc"))
    assert len({(request.headers["webhook-id"], request.body) for request in flaky.requests[:3]}) == 1
    assert flaky.requests[4].monotonic_s - flaky.requests[3].monotonic_s >= 1
    assert elsewhere.requests == []


def test_a_dead_receiver_holds_nothing_up_and_gets_it_all_after_a_restart(start, receiver, caplog):
    hung, failing, sound, newcomer = receiver(), receiver(), receiver(), receiver()
    hung.awake.clear()
    failing.status = 503
    webhooks = [{"url": each.url + "/secret-path"} for each in (hung, failing, sound)]
    bus = start(*webhooks)
    appear(bus, "a")
    wait_for(lambda: tags(sound) == ["a", "a"] and failing.requests and hung.reached)
    assert (len(bus.rows("positions")), hung.requests) == (1, [])
    assert (
        list(wait_for(lambda: caplog.text and bus.server.dispatch.outputs[-1].problems()).values())[1]
        == "it answers 503"
    )

    bus = start(*reversed(webhooks), {"url": newcomer.url})
    appear(bus, "b")
    hung.awake.set()
    failing.status = 200
    wait_for(lambda: all(tags(each)[-2:] == ["b", "b"] for each in (hung, failing, sound, newcomer)))
    assert [message["type"] for message in failing.accepted] == EAST * 2
    assert sound.accepted == failing.accepted
    assert (tags(hung), tags(newcomer)) == (list("aaabb"), list("bb"))  # The request that was cut short came twice.
    assert "secret-path" not in caplog.text


def test_what_a_crash_left_only_in_the_history_is_sent(start, receiver):
    sound = receiver()
    bus = start({"url": sound.url})
    bus.server.dispatch.outputs.pop().close()
    appear(bus, "a")
    start({"url": sound.url})
    wait_for(lambda: [message["type"] for message in sound.accepted] == EAST)


def test_a_new_receiver_is_not_sent_the_past(start, receiver):
    old, new = receiver(), receiver()
    start({"url": old.url})
    appear(start(), "a")
    appear(start({"url": new.url}), "b")
    wait_for(lambda: len(new.accepted) >= 2)
    assert tags(new) == ["b", "b"]


def test_a_deleted_tag_is_not_sent_and_leaves_no_trace(start, receiver, tmp_path):
    failing = receiver()
    failing.status = 503
    bus = start({"url": failing.url})
    appear(bus, "private-tag")
    wait_for(lambda: failing.requests)
    bus.server.stores.request_deletion("private-tag")
    appear(bus, "other")
    wait_for(lambda: b"other" in failing.requests[-1].body)
    failing.status = 200
    wait_for(lambda: tags(failing) == ["other", "other"])
    wait_for(lambda: not any(b"private-tag" in path.read_bytes() for path in tmp_path.glob("*.webhooks*")))
    assert (tmp_path / "h.db.webhooks").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(("deleted", "kept"), [(0, "Bob"), (1, "Cart")])
def test_deleting_a_bearer_drops_their_waiting_messages_and_no_others(start, receiver, deleted, kept):
    failing = receiver()
    failing.status = 503
    bus = start({"url": failing.url, "types": ["alert.raised", "alert.cleared"]})
    appear(bus, "t1")
    wait_for(lambda: failing.requests)
    with bus.view.asset_keeper.changing() as draft:
        draft.give(draft.create(Edit(name="Bob")), "t1")
    bus.wait(2, 0.5)
    press = Message(bus.server.topics.of("telemetry", "g"), b'[{"tag": "t1", "button": "press"}]')
    bus.server.telemetry.inbox.step([press], bus.now_s)
    bus.wait(0.5, 0.25)
    time.sleep(3 * POLL_S)  # For the letters to be written.
    bus.server.stores.request_deletion(bus.view.assets.ledger.periods["t1"][deleted])
    appear(bus, "last")
    time.sleep(3 * POLL_S)
    failing.status = 200
    wait_for(lambda: "last" in tags(failing))
    told = [(each["type"], each["data"]["name"]) for each in failing.accepted[:-1]]
    assert told == [("alert.raised", kept), ("alert.cleared", kept)][: 1 + deleted]


def test_an_outbox_that_cannot_be_made_is_named(start, tmp_path):
    (path := tmp_path / "outputs.toml").write_text(
        f'outbox = "outputs.toml/box"\n[[webhooks]]\nurl = "http://127.0.0.1"\nsecret = "{SECRET}"'
    )
    with pytest.raises(InputError, match=f"webhooks cannot wait in {path}/box: File exists"):
        start_outputs(load_outputs(path), start().view, None)


def test_gone_stops_a_receiver(start, receiver):
    gone, sound = receiver(), receiver()
    gone.status = 410
    bus = start({"url": gone.url}, {"url": sound.url})
    appear(bus, "a")
    wait_for(lambda: gone.requests)
    appear(bus, "b")
    wait_for(lambda: len(sound.requests) == 4)
    assert len(gone.requests) == 1


@pytest.mark.parametrize(("header", "wait_s"), [(None, 100), ("9" * 500, 3600), ("soon", 0), ("-5", 0)])
def test_retry_after(receiver, header, wait_s):
    busy = receiver()
    busy.script = [(503, {"retry-after": header or formatdate(time.time() + 100, usegmt=True)})]
    endpoint = Endpoint("test", httpx.URL(busy.url))
    assert not endpoint.send("POST", b"{}", {})
    assert endpoint.wait_s == pytest.approx(wait_s, abs=10)
    endpoint.close()


def test_the_outbox_gives_up_the_oldest(monkeypatch):
    monkeypatch.setattr(outbox, "MAX_IN_MEMORY", 5)
    box = Outbox(None, ["slow", "quick"])
    box.add([Letter(f"m{number}", "tag.lost", None, number, b"") for number in range(1, 11)], {})
    box.delivered("quick", 10)
    box.delivered("slow", 2)
    assert (box.prune(10, 0, 10), box.prune(10, 8, 18)) == (3, 2)
    assert box.waiting_for("slow", ["tag.lost"], 1)[0][1].id == "m8"
    box.close()


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ('[[webhooks]]\nurl = "http://h/hunter2"\nsecret = "hunter2"', "webhooks #1.secret: it must be whsec_"),
        ('[[webhooks]]\nurl = "http://h"\nsecret = "whsec_hunter2é"', "webhooks #1.secret: it must be whsec_"),
        (f'[[webhooks]]\nurl = "ftp://hunter2"\nsecret = "{SECRET}"', "webhooks #1.url: it must be http"),
        (f'[[webhooks]]\nurl = "http://h:hunter2"\nsecret = "{SECRET}"', "webhooks #1.url: it must be http"),
        (f'[[webhooks]]\nurl = "http://h"\nsecret = "{SECRET}"\n' * 2, "two webhooks have the same url"),
        ("[[webhook]]", "unknown key 'webhook'; the nearest known one is 'webhooks'"),
        ('[omlox]\nurl = "http://h/v2"\nzone_id = "hall"', "omlox.zone_id: Input should be a valid UUID"),
        ("secret = hunter2", "not a TOML file"),
    ],
)
def test_a_bad_file_of_outputs_is_refused_without_quoting_a_secret(tmp_path, text, fault):
    (path := tmp_path / "outputs.toml").write_text(text, encoding="utf-8")
    with pytest.raises(InputError, match=r"outputs\.toml") as raised:
        load_outputs(path)
    assert fault in str(raised.value)
    assert "hunter2" not in str(raised.value)
