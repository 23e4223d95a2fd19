"""A site as the editor of release 0.2.0 saved it. It must open whole in every later release: never remake it.

It was begun by hand. One save added a plan, walls, a door, a zone and an anchor, and another a second floor.
"""

import shutil
import tomllib
from pathlib import Path

import pytest
from PIL import Image

from crossfix.fusion_server.editing.store import SiteStore
from crossfix.shared.site import load_site
from tests.released.test_files import assert_holds

FROZEN = Path(__file__).parent / "edited_site"


@pytest.fixture
def store(tmp_path):
    return SiteStore(shutil.copytree(FROZEN, tmp_path / "site") / "site.toml")


def test_the_site_opens_with_its_floors_and_plans():
    site = load_site(FROZEN / "site.toml")
    written = tomllib.loads((FROZEN / "site.toml").read_text(encoding="utf-8"))
    written["anchors"].sort(key=lambda anchor: site.index_of(anchor["id"]))
    assert_holds(site.model_dump(mode="json"), written)
    assert site.anchor_floors == ["Ground", "Ground", "First"]
    sizes_px = {floor: Image.open(site.folder / plan.image).size for floor, plan in site.plans.items()}
    assert sizes_px == {"Ground": (300, 200), "First": (300, 200)}


def test_each_revision_is_restored_with_its_plans(store):
    assert [(each.number, each.note[:16]) for each in store.revisions.all()] == [
        (3, "Add a floor, Cop"),
        (2, "Load a plan, Dra"),
        (1, "As found on disk"),
    ]
    for number, floors, plans in [(1, 0, 0), (2, 0, 1), (3, 2, 2)]:
        shutil.rmtree(store.site_file.with_name("plans"), ignore_errors=True)
        store.restore(number)
        site = load_site(store.site_file)
        assert (len(site.floors), len(site.file_names), site.history.retention_days) == (floors, plans, 365)
        assert all((site.folder / name).read_bytes() == (FROZEN / name).read_bytes() for name in site.file_names)
    assert store.site_file.read_bytes() == (FROZEN / "site.toml").read_bytes()


def test_a_save_changes_only_what_was_edited(store):
    opened = store.read()
    opened.values["zones"][0]["name"] = "Dock"
    store.save(opened.values, store.read().version, "")
    assert store.site_file.read_bytes() == (FROZEN / "site.toml").read_bytes().replace(b'"Stores"', b'"Dock"')
    assert store.revisions.all()[0].number == 4
