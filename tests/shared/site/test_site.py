from datetime import UTC, datetime

import pytest

from crossfix.shared.errors import InputError
from crossfix.shared.site import load_site
from tests.helpers import ROOM_TOML


def load(tmp_path, text, encoding="utf-8"):
    path = tmp_path / "site.toml"
    path.write_text(text, encoding=encoding)
    return load_site(path)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("yaw_deg = 135", "yaw = 135", r"site.toml: anchors #2: unknown key 'yaw'.*'yaw_deg'"),
        ("[area]", "[aera]", "unknown key 'aera'.*'area'"),
        ('id = "a2"', 'id = "a1"', "'a1' is used 2 times"),
        ("[arrays.ell]", "[arrays.el]", "unknown array 'ell'.*'el'"),
        ("[7.8, 0.2, 2.6]", "[7.8, nan, 2.6]", r"anchors #2.position_m #2"),
        ("max_m = [8, 6, 3]", "max_m = [8, 0, 3]", "max_m must exceed min_m"),
        ("[1.2, 1.2]", "[120, 120]", "tag_height_m"),
        ('name = "room"', 'name = "room"\ntime_zone = "new york"', "time_zone: .*'America/New_York'"),
        ('name = "room"', "name = room", "line 2"),
        ('name = "room"', 'name = "room"\ntracking = {stale_s = 60}', "gone_s"),
    ],
)
def test_a_mistake_is_named(tmp_path, old, new, message):
    with pytest.raises(InputError, match=message):
        load(tmp_path, ROOM_TOML.replace(old, new))


def test_local_time_follows_the_time_zone_and_its_summer(room):
    berlin = room.changed(time_zone="Europe/Berlin").local_time
    assert [datetime.fromtimestamp(time_s, berlin).hour for time_s in (1767225600, 1782864000)] == [1, 2]
    assert room.local_time.utcoffset(datetime.now(UTC)) == datetime.now().astimezone().utcoffset()


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(InputError, match=r"nowhere\.toml: No such file"):
        load_site(tmp_path / "nowhere.toml")


def test_a_windows_file_reads_alike(tmp_path, room):
    assert load(tmp_path, ROOM_TOML.replace("\n", "\r\n"), "utf-8-sig").geometry == room.geometry


def test_geometry_ignores_order_names_and_zones_but_not_poses(tmp_path, room):
    head, *anchors = ROOM_TOML.replace('"room"', '"other"').replace("ell", "board").split("[[anchors]]")
    zone = '[[zones]]\nname = "z"\npolygon_m = [[0, 0], [1, 0], [1, 1]]\n'
    shuffled = load(tmp_path, "[[anchors]]".join([head, *reversed(anchors)]) + zone)
    assert (shuffled.anchor_ids, shuffled.geometry_id) == (["a1", "a2", "a3", "a4"], room.geometry_id)
    assert load(tmp_path, ROOM_TOML.replace("yaw_deg = 135", "yaw_deg = 136")).geometry_id != room.geometry_id


def test_sites_compare_by_their_keys_whatever_they_have_worked_out(room):
    same = room.changed()
    assert (same.rotations == room.rotations).all()
    assert same == room != room.changed(name="other")
