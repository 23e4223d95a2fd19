import errno
import os
import tomllib
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import pytest

from crossfix.fusion_server.editing import revisions
from crossfix.fusion_server.editing.identities import UID
from crossfix.fusion_server.editing.store import ConflictError, SiteStore
from crossfix.shared.errors import InputError
from crossfix.shared.site import load_site

TEXT = """\
name = "lab"  # ours

[area]
min_m = [0, 0, 0]
max_m = [8, 6, 3]
tag_height_m = [1, 1]

[floor_plan]
image = "plan.png"

[[anchors]]
id = "a"
position_m = [1, 1, 2.5]
"""


@pytest.fixture
def store(tmp_path):
    (tmp_path / "plan.png").write_bytes(b"first plan")
    (tmp_path / "site.toml").write_text(TEXT)
    return SiteStore(tmp_path / "site.toml")


def turn(yaw_deg):
    return lambda values: values["anchors"][0].update(yaw_deg=yaw_deg)


def test_a_save_keeps_comments_line_endings_and_the_file_as_it_was_found(store):
    store.site_file.write_bytes(TEXT.replace("\n", "\r\n").encode("utf-8-sig"))
    store.update(turn(90), "Turned a")
    assert store.site_file.read_bytes() == (TEXT + "yaw_deg = 90\n").replace("\n", "\r\n").encode("utf-8-sig")
    newest, oldest = store.revisions.all()
    assert (newest.note, oldest.note) == ("Turned a", "As found on disk")
    assert newest.revision == load_site(store.site_file).revision


def test_a_new_file_is_made_by_the_first_save(tmp_path):
    store, values = SiteStore(tmp_path / "new" / "site.toml"), tomllib.loads(TEXT)
    del values["floor_plan"]
    store.save(values, store.read().version, "")
    comment, rest = store.site_file.read_text().split("\n", 1)
    assert comment.startswith("# A Crossfix site.")
    assert rest == TEXT.replace("  # ours", "").replace('[floor_plan]\nimage = "plan.png"\n\n', "")


def test_a_stale_save_overwrites_neither_another_editor_nor_a_hand_edit(store):
    opened = store.read()
    store.update(turn(90), "")
    with pytest.raises(ConflictError):
        store.save(opened.values, opened.version, "")
    opened = store.read()
    store.site_file.write_text(TEXT + "yaw_deg = 45\n")
    with pytest.raises(ConflictError):
        store.save(opened.values, opened.version, "")
    assert load_site(store.site_file).anchors[0].yaw_deg == 45


def test_a_comment_added_by_hand_is_no_conflict_and_is_kept(store):
    opened = store.read()
    store.site_file.write_text("# New.\n" + TEXT)
    store.save(opened.values | {"tags": {"t": "Pump"}}, opened.version, "")
    assert store.site_file.read_text() == "# New.\n" + TEXT + '\n[tags]\nt = "Pump"\n'


def test_a_hand_edit_during_the_check_wins(store):
    racing = SiteStore(store.site_file, lambda site: store.site_file.write_text(TEXT + "yaw_deg = 45\n"))
    with pytest.raises(ConflictError):
        racing.update(turn(90), "")
    assert load_site(store.site_file).anchors[0].yaw_deg == 45


def test_saves_at_the_same_moment_all_count(store):
    def add(number):
        SiteStore(store.site_file).update(lambda values: values.setdefault("tags", {}).update({f"t{number}": "x"}), "")

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(add, range(6)))
    assert len(load_site(store.site_file).tags) == 6


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"anchors": []}, "anchors"),
        ({"zones": [{"name": "bow", "polygon_m": [[0, 0], [2, 2], [2, 0], [0, 2]]}]}, "bow"),
        ({"floor_plan": {"image": "missing.png"}}, "there is no file"),
        ({"floor_plan": {"image": "../other.png"}}, "outside"),
    ],
)
def test_a_faulty_site_is_refused_and_the_file_stays(store, keys, cause):
    with pytest.raises(InputError, match=cause):
        store.update(lambda values: values.update(keys), "")
    assert store.site_file.read_text() == TEXT


def test_a_restore_brings_back_the_text_and_the_plan_and_can_itself_be_undone(store):
    plan = store.site_file.with_name("plan.png")
    store.update(turn(90), "")
    plan.write_bytes(b"second plan")
    store.restore(1)
    assert (store.site_file.read_text(), plan.read_bytes()) == (TEXT, b"first plan")
    store.restore(3)
    assert (load_site(store.site_file).anchors[0].yaw_deg, plan.read_bytes()) == (90, b"second plan")


def test_the_oldest_revisions_go(store, monkeypatch):
    monkeypatch.setattr(revisions, "MAX_REVISIONS", 3)
    for yaw_deg in range(1, 6):
        store.update(turn(yaw_deg), "")
    assert [each.number for each in store.revisions.all()] == [6, 5, 4]
    assert len(list((store.revisions.folder / "contents").iterdir())) == 4
    store.restore(4)
    assert load_site(store.site_file).anchors[0].yaw_deg == 3


@pytest.mark.parametrize("change", [lambda store: store.update(turn(45), "Turned"), lambda store: store.restore(1)])
def test_a_disk_that_fills_at_any_step_leaves_all_as_it_was(store, monkeypatch, change):
    plan = store.site_file.with_name("plan.png")
    store.update(turn(90), "")
    plan.write_bytes(b"second plan")
    before = store.site_file.read_bytes()

    def fill_after(files):
        flushed = count()

        def flush(_descriptor):
            if next(flushed) >= files:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

        monkeypatch.setattr(os, "fsync", flush)

    for files in count():
        fill_after(files)
        try:
            change(store)
            break
        except InputError as error:
            assert "No space left" in str(error)
        assert (store.site_file.read_bytes(), plan.read_bytes()) == (before, b"second plan")
        assert store.revisions.all()[0].contents == store.present_digest()
    assert files > 1
    assert store.site_file.read_bytes() != before
    assert store.revisions.all()[0].contents == store.present_digest()


def test_uids_outlast_saves_and_hand_edits_and_stay_out_of_the_file(store):
    values = store.with_uids(store.read().values)
    (anchor,) = values["anchors"]
    anchor |= {"id": "b", "position_m": [2, 2, 2.5]}
    store.save(values, store.read().version, "")
    assert store.site_file.read_text() == TEXT.replace('"a"', '"b"').replace("[1, 1, 2.5]", "[2, 2, 2.5]")
    store.site_file.write_text(store.site_file.read_text().replace('"b"', '"c"'))
    assert SiteStore(store.site_file).with_uids(store.read().values)["anchors"][0][UID] == anchor[UID]


def test_a_new_anchor_does_not_take_over_a_deleted_ones_comment(store):
    store.site_file.write_text(TEXT + "yaw_deg = 3  # measured twice\n")
    proposed = {"id": "anchor-1", "position_m": [4, 4, 2.5], "yaw_deg": 0, UID: "new"}
    store.save(store.read().values | {"anchors": [proposed]}, store.read().version, "")
    assert "measured" not in store.site_file.read_text()


def test_an_anchor_keeps_its_comment_when_the_record_of_uids_is_lost(store):
    store.site_file.write_text(text := TEXT + "yaw_deg = 3  # measured twice\n")
    opened = store.read()
    store.save(opened.values | {"anchors": [opened.values["anchors"][0] | {UID: "unknown"}]}, opened.version, "")
    store.update(turn(4), "")
    known = store.with_uids(store.read().values)
    (store.revisions.folder / "uids").unlink()
    turn(5)(known)
    store.save(known, store.read().version, "")
    assert store.site_file.read_text() == text.replace("= 3 ", "= 5 ")


def test_a_level_map_comes_back_with_its_revision(store):
    (level_map := store.site_file.with_name("levels.npz")).write_bytes(b"first survey")
    store.update(lambda values: values.update(level_map="levels.npz"), "Surveyed")
    surveyed = store.revisions.all()[0].number
    level_map.write_bytes(b"second survey")
    store.restore(surveyed)
    assert level_map.read_bytes() == b"first survey"
