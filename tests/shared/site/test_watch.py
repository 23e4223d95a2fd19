"""Following a site's files."""

import shutil

import pytest

from crossfix.cli.options import DEMO_FOLDER
from crossfix.shared.bundles.bundle import load_bundle
from crossfix.shared.site import load_site
from crossfix.shared.site.watch import SHORTENED_S, SiteWatch
from tests.helpers import ROOM_TOML

ZONE = '\n[[zones]]\nname = "dock"\npolygon_m = [[0, 0], [2, 0], [2, 2]]\n'


@pytest.fixture
def path(tmp_path):
    (tmp_path / "site.toml").write_text(ROOM_TOML)
    return tmp_path / "site.toml"


def settle(watch, duration_s=SHORTENED_S + 1):
    watch.look(100)
    watch.look(100 + duration_s)
    return watch.take()


def test_the_revision_follows_values_and_not_layout(path, room):
    head, *anchors = ROOM_TOML.split("[[anchors]]")
    path.write_text("# A comment\n" + "[[anchors]]".join([head, *reversed(anchors)]) + "[tracking]\nstale_s = 5\n")
    assert load_site(path).revision == room.revision != room.changed(tags={"t": "Cart"}).revision


def test_a_change_is_prepared_once_it_has_settled(path):
    watch = SiteWatch(path, None, lambda site: len(site.zones))
    assert (watch.first[1], settle(watch)) == (0, None)
    path.write_text(ROOM_TOML + ZONE)
    watch.look(200)
    assert watch.take() is None
    watch.look(200.25)
    assert (watch.take()[1], settle(watch)) == (1, None)


def test_the_watch_outlives_a_name_that_no_file_can_have(path):
    watch = SiteWatch(path, None, lambda site: len(site.zones))
    path.write_text(ROOM_TOML + '[floor_plan]\nimage = "\\u0000.png"\n')
    settle(watch)
    path.write_text(ROOM_TOML + ZONE)
    assert settle(watch)[1] == 1


def test_a_request_reads_even_unchanged_files(path):
    watch = SiteWatch(path, None, lambda site: "model")
    watch.request()
    watch.look(0)
    assert watch.take() == watch.first


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "name"),
        (None, "No such file"),
        (ROOM_TOML[:-9], "not a TOML file"),
        (ROOM_TOML[: ROOM_TOML.rindex("5\npitch")], "cut off within a line"),
        (ROOM_TOML.replace('"a2"', '"a1"'), "used 2 times"),
        (ROOM_TOML.replace('"room"', '"hall"'), "name went from 'room' to 'hall'"),
        (ROOM_TOML + "[joining]\npartitions = 2\n", "restart every process"),
    ],
    ids=range(7),
)
def test_a_bad_file_is_refused_until_it_is_mended(path, caplog, text, words):
    watch = SiteWatch(path, None, lambda site: None)
    path.unlink() if text is None else path.write_text(text)
    assert settle(watch) is None
    assert words in watch.refusal
    assert caplog.text.count(f"revision {watch.first[0].revision} runs on") == 1
    path.write_text(ROOM_TOML + ZONE)
    assert (len(settle(watch)[0].zones), watch.refusal) == (1, None)


def test_a_file_that_has_lost_its_end_is_given_time_to_be_finished(path):
    watch = SiteWatch(path, None, lambda site: None)
    path.write_text(ROOM_TOML[: ROOM_TOML.rindex("[[anchors]]")])
    assert settle(watch, 1) is None
    assert len(settle(watch)[0].anchors) == 3


def test_a_file_that_the_site_names_is_watched_too(path):
    prior = path.with_name("prior.npz")
    watch = SiteWatch(path, None, lambda site: site.prior and prior.read_text())
    path.write_text(ROOM_TOML + '[prior]\nfile = "prior.npz"\n')
    assert (settle(watch), "FileNotFoundError" in watch.refusal) == (None, True)
    for text in ("first", "second"):
        prior.write_text(text)
        assert settle(watch)[1] == text


def test_a_bundle_that_is_half_copied_is_refused_and_then_taken(tmp_path):
    bundle = shutil.copytree(DEMO_FOLDER / "bundle", tmp_path / "bundle")
    watch = SiteWatch(DEMO_FOLDER / "site.toml", bundle, lambda site: load_bundle(bundle, site))
    whole = (bundle / "tuple-0.onnx").read_bytes()
    (bundle / "tuple-0.onnx").write_bytes(whole[:100])
    assert (settle(watch), "not those of the manifest" in watch.refusal) == (None, True)
    (bundle / "tuple-0.onnx").write_bytes(whole)
    assert settle(watch)[1] == watch.first[1]
