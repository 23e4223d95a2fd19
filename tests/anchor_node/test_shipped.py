"""What an anchor checks of the server's offer, and what it keeps."""

import json

import pytest

from crossfix.anchor_node.shipped.receiver import PART_WAIT_S, RETRY_S
from crossfix.anchor_node.shipped.start import open_receiver, own_id
from crossfix.cli.options import DEMO_FOLDER
from crossfix.shared.bundles.bundle import Bundle, load_bundle
from crossfix.shared.errors import InputError
from crossfix.shared.site import load_site
from crossfix.shared.transport.address import BrokerAddress
from crossfix.shared.transport.broker import Message
from crossfix.shared.transport.offer import Offer, Package, ShippedSite, make_offer, pieces_of
from crossfix.shared.transport.status import Status
from crossfix.shared.transport.topics import Topics
from tests.shipping import Subscriber, open_for_anchors

SITE = load_site(DEMO_FOLDER / "site.toml")
BUNDLE = load_bundle(DEMO_FOLDER / "bundle", SITE)
TOPICS = Topics(SITE.name)


def retained(offer, files, topics=TOPICS):
    """What a broker holds of a server that runs an offer."""
    messages = [Message(topics.rollout, offer.model_dump_json().encode())]
    messages += [
        Message(topics.piece(kind, n), part) for kind in files for n, part in enumerate(pieces_of(files[kind]))
    ]
    messages.append(Status(online=True, revision=offer.revision, bundle=offer.bundle).message(topics, "server"))
    return {message.topic: message for message in messages}


def offered(site=SITE, bundle=None):
    return retained(*make_offer(site, bundle), Topics(site.name))


class Anchor:
    def __init__(self, folder, site_name=None):
        self.receiver = open_receiver("a1", BrokerAddress("broker", 1), site_name, folder, open_for_anchors)
        self.now_s, self.sent = 0.0, []

    def follow(self, messages, duration_s=8):
        subscriber = Subscriber(self.receiver, messages)
        for _ in range(round(duration_s)):
            self.sent += subscriber.step([], self.now_s)
            self.now_s += 1
        return self.receiver.take()


@pytest.mark.parametrize("name", ["site", "hospital", "cabin"])
def test_anchors_get_the_whole_geometry_and_nothing_about_tags(name):
    site = load_site(DEMO_FOLDER / f"{name}.toml").changed(tags={"t1": "Ada Lovelace"})
    offer, files = make_offer(site, None)
    shipped = ShippedSite.parse(contents := files["site"]["site.json"], offer.revision)
    assert (shipped.revision, shipped.geometry_id) == (site.revision, site.geometry_id)
    assert (shipped.walls, shipped.joining, shipped.array_ids) == (site.walls, site.joining, site.array_ids)
    assert [floor.model_copy(update={"plan": None}) for floor in site.floors] == list(shipped.floors)
    assert not {"tags", "zones", "alerts", "model", "floor_plan", "prior"} & json.loads(contents).keys()
    assert b"Lovelace" not in contents


def with_offer(change):
    messages = offered(bundle=BUNDLE)
    offer = json.loads(messages[TOPICS.rollout].payload)
    change(offer)
    return messages | {TOPICS.rollout: Message(TOPICS.rollout, json.dumps(offer).encode())}


def with_files(kind, files):
    offer, packed = make_offer(SITE, BUNDLE)
    packages = offer.packages | {kind: Package.of(files)}
    return retained(Offer(revision=offer.revision, bundle=offer.bundle, packages=packages), packed | {kind: files})


def not_onnx():
    models = dict.fromkeys(BUNDLE.models, b"not a model")
    return Bundle(BUNDLE.manifest.model_copy(update={"id": BUNDLE.manifest.digest(models)}), models)


HUGE = {"files": {"a.onnx": 200 << 20}, "parts": ["0" * 64] * 400}
BAD_OFFERS = {
    "Invalid JSON": lambda: {TOPICS.rollout: Message(TOPICS.rollout, b"{")},
    "has over": lambda: {TOPICS.rollout: Message(TOPICS.rollout, b" " * (2 << 20))},
    "version": lambda: with_offer(lambda offer: offer.update(version=2)),
    "should match pattern": lambda: with_offer(
        lambda offer: offer["packages"]["model"]["files"].update({"../x.onnx": 0})
    ),
    "anchors take 128 MB": lambda: with_offer(lambda offer: offer["packages"].update(model=HUGE)),
    "does not match its digest": lambda: offered(bundle=BUNDLE) | {(t := TOPICS.piece("model", 0)): Message(t, b"x")},
    "the server runs 0000": lambda: with_offer(lambda offer: offer.update(bundle="0" * 16)),
    "site cannot be read": lambda: with_files("site", {"site.json": b'{"name": "demo"}'}),
    "holds site 'next door'": lambda: with_files("site", make_offer(SITE.changed(name="next door"), None)[1]["site"]),
    "not those of the manifest": lambda: with_files("model", BUNDLE.files | not_onnx().models),
    "PROTOBUF": lambda: offered(bundle=not_onnx()),
}


@pytest.mark.parametrize("words", BAD_OFFERS)
def test_a_bad_offer_is_refused_and_the_last_good_one_stays(tmp_path, words):
    anchor, good = Anchor(tmp_path), SITE.changed(zones=[])
    assert anchor.follow(offered(good))[0].revision == good.revision
    before = sorted(tmp_path.rglob("*"))
    assert anchor.follow(BAD_OFFERS[words](), PART_WAIT_S + 5) is None
    assert words in anchor.receiver.refusal
    assert sorted(tmp_path.rglob("*")) == before
    assert Anchor(tmp_path).receiver.take()[0].revision == good.revision
    assert anchor.follow(offered(bundle=BUNDLE), RETRY_S + 5)[1].bundle_id == BUNDLE.manifest.id
    assert anchor.receiver.refusal is None


def test_a_model_of_several_parts_is_fetched_while_its_pieces_are_being_replaced(tmp_path):
    anchor, messages, topic = Anchor(tmp_path), offered(bundle=BUNDLE), TOPICS.piece("model", 9)
    assert max(len(message.payload) for message in messages.values()) == 65_536
    assert anchor.follow(messages | {topic: Message(topic, b"of the offer before")}) is None
    anchor.receiver.step([messages[topic]], anchor.now_s)
    assert anchor.receiver.take()[1].bundle_id == BUNDLE.manifest.id


def test_an_anchor_with_no_good_revision_tells_the_server_why_and_tries_again(tmp_path):
    anchor, messages = Anchor(tmp_path), offered()
    assert (
        anchor.follow(
            {topic: each for topic, each in messages.items() if topic != TOPICS.piece("site", 0)}, PART_WAIT_S + 5
        )
        is None
    )
    assert (anchor.sent[-1].topic, b"is missing" in anchor.sent[-1].payload) == (TOPICS.of("status", "a1"), True)
    assert anchor.follow(messages, RETRY_S + 5)[0].revision == SITE.revision


def test_a_damaged_disk_gives_the_revision_before_and_is_mended(tmp_path):
    anchor, first = Anchor(tmp_path), SITE.changed(zones=[])
    anchor.follow(offered(first))
    anchor.follow(offered(bundle=BUNDLE))
    next(tmp_path.rglob("manifest.json")).write_text("worn out")
    anchor = Anchor(tmp_path)
    assert anchor.receiver.take()[0].revision == first.revision
    assert anchor.follow(offered(bundle=BUNDLE))[1].bundle_id == BUNDLE.manifest.id
    next(tmp_path.rglob("kept.json")).write_text("worn out")
    assert Anchor(tmp_path).follow(offered())[0].revision == SITE.revision


def test_an_anchor_neither_guesses_between_sites_nor_drifts_to_another(tmp_path):
    other = offered(SITE.changed(name="next door"))
    with pytest.raises(InputError, match=r"several sites \('demo', 'next door'\)"):
        Anchor(tmp_path).follow(offered() | other)
    ended = {topic: message for topic, message in other.items() if "/status/" not in topic}
    assert Anchor(tmp_path).follow(ended) is None
    assert Anchor(tmp_path, "demo").follow(offered() | other)[0].name == "demo"
    assert Anchor(tmp_path).follow(other)[0].name == "demo"
    assert Anchor(tmp_path, "next door").follow(other)[0].name == "next door"


def test_the_id_comes_from_the_login(tmp_path):
    assert own_id(BrokerAddress.parse("mqtt://anchor-ble-pd-0A@host")) == "ble-pd-0A"
    with pytest.raises(InputError, match="give --id"):
        own_id(BrokerAddress.parse("mqtt://anchor-0A_1B.12345678@host"))
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="Choose another --state"):
        Anchor(tmp_path / "file")
