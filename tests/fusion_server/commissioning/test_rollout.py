"""Shipping revisions to anchors that have no files, and undoing them."""

import pytest

from crossfix.fusion_server.commissioning.rollout import WAIT_S
from crossfix.fusion_server.editing.store import ConflictError
from crossfix.shared.errors import InputError
from crossfix.shared.site import load_site
from crossfix.shared.transport import offer
from tests.helpers import plane_waves
from tests.shipping import Shipping, open_for_anchors, write_other_bundle

pytestmark = pytest.mark.slow

HERE = [2.0, 4.0, 1.1]


def send(bus, sequences):
    for sequence in sequences:
        bus.hear(plane_waves(bus.site, [HERE], first_sequence=sequence))
        bus.wait(0.1)


def bundles(bus):
    return {node.status(0).bundle for node in bus.nodes.values()}


def refuse_models(site, folder):
    if folder:
        raise InputError("no room")
    return open_for_anchors(site, folder)


def test_nobody_changes_until_the_slowest_is_ready_and_no_fix_is_lost(tmp_path):
    bus = Shipping(tmp_path)
    assert bus.states() == ["current"] * 4
    bus.slow.add("a3")
    bus.change(model="tuned")
    send(bus, range(10))
    assert (bus.states(), bundles(bus)) == (["ready", "ready", "fetching", "ready"], {None})
    bus.slow.clear()
    for sequence in range(10, 22):
        send(bus, [sequence])
        assert all(anchor["up"] for anchor in bus.server.anchors.health(bus.now_s))
    assert not bus.server.drops.counts
    bus.wait(0.5)
    assert (bus.states(), bundles(bus)) == (["current"] * 4, {bus.server.engine.bundle_id} - {None})
    assert sorted((row["sequence"], row["anchors"]) for row in bus.rows("positions")) == [(n, 4) for n in range(22)]
    assert {node.status(0).revision for node in bus.nodes.values()} == {load_site(bus.store.site_file).revision}


def test_a_stuck_anchor_holds_up_a_model_for_a_while_and_a_zone_not_at_all(tmp_path):
    bus = Shipping(tmp_path, model="builtin")
    bus.slow.add("a3")
    bus.change(zones=[])
    bus.wait(0.05)
    assert bus.server.site.zones == ()
    bus.change(model="tuned")
    bus.wait(1)
    bus.wait(WAIT_S - 2, 1)
    assert bus.server.site.model == "builtin"
    bus.wait(5, 1)
    assert (bus.server.site.model, bus.states()) == ("tuned", ["current", "current", "fetching", "current"])


@pytest.mark.parametrize("refusing", [1, 3])
def test_a_revision_that_most_anchors_refuse_is_withdrawn(tmp_path, refusing):
    bus = Shipping(tmp_path)
    for name in bus.site.anchor_ids[:refusing]:
        bus.start(name, refuse_models)
    bus.change(model="tuned")
    bus.wait(1.5)
    if refusing == 1:
        assert (bus.states(), bus.rollout.refusal) == (["refused", "current", "current", "current"], None)
        assert bus.rollout.progress(bus.now_s)[0]["refusal"] == "no room"
    else:
        assert (bus.states(), bundles(bus)) == (["current"] * 4, {None})
        assert bus.server.refusal == "3 of 4 anchors refuse it, such as anchor a1: no room"
        assert bus.start("a4").take()[1] is None  # What it had checked was never kept as good.


def test_a_model_beyond_the_limit_is_not_rolled_out(tmp_path, monkeypatch):
    bus = Shipping(tmp_path)
    monkeypatch.setattr(offer, "MAX_MODEL_BYTES", 1000)
    bus.change(model="tuned")
    bus.wait(0.5)
    assert (bundles(bus), "cannot be shipped" in bus.server.refusal) == ({None}, True)


def test_the_builtin_model_and_the_one_before_need_no_download(tmp_path):
    bus = Shipping(tmp_path)

    def downloads(**keys):
        (received := bus.tasks["a1"].received).clear()
        bus.change(**keys)
        bus.wait(1.5)
        assert bus.states() == ["current"] * 4
        return any("/rollout/model/" in message.topic for message in received)

    write_other_bundle(bus.site, tmp_path / "other")
    assert [downloads(model=name) for name in ("builtin", "other", "builtin", "other")] == [False, True, False, False]
    assert len(list(tmp_path.glob("state/a1*/package-*"))) == 3  # One site and two models.


def test_an_edit_by_hand_is_undone_and_so_is_the_undo(tmp_path):
    bus = Shipping(tmp_path)
    undo, first = bus.commissioning.undo, bus.server.site.revision
    with pytest.raises(ConflictError, match="no rollout to undo"):
        undo.undo(first)
    bus.store.site_file.write_text('model = "tuned"\n' + bus.store.site_file.read_text())
    for model in ("tuned", None, "tuned"):
        bus.reload()
        bus.wait(1.5)
        assert (bus.server.site.model, bus.states()) == (model, ["current"] * 4)
        undo.undo(bus.server.site.revision)
    with pytest.raises(ConflictError, match="has been changed"):  # As after a second click.
        undo.undo(bus.server.site.revision)


def test_a_bundle_that_was_overwritten_comes_back_in_a_folder_of_its_own(tmp_path):
    bus = Shipping(tmp_path, model="tuned")
    (before,) = bundles(bus)
    write_other_bundle(bus.site, tmp_path / "tuned")
    written = (tmp_path / "tuned/manifest.json").read_bytes()
    bus.reload()
    bus.wait(1.5)
    assert before not in bundles(bus)
    bus.commissioning.undo.undo(bus.server.site.revision)
    bus.reload()
    bus.wait(1.5)
    assert (bundles(bus), bus.server.site.model) == ({before}, f"bundle-{before}")
    assert (tmp_path / "tuned/manifest.json").read_bytes() == written


def test_an_offer_that_the_broker_does_not_take_is_named_as_what_holds_up_a_revision(tmp_path):
    bus = Shipping(tmp_path)
    bus.rollout.undelivered = lambda: "too large"
    assert (bus.rollout.problem, bus.rollout.refusal) == ("too large", None)
    bus.slow.update(bus.site.anchor_ids)
    bus.change(model="tuned")
    bus.wait(0.2)
    assert bus.server.status(bus.now_s).refusal == "too large"
