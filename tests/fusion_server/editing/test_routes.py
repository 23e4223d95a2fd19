import io

import pytest
from PIL import Image

from crossfix.fusion_server.api import editor
from crossfix.fusion_server.api.access import Access
from crossfix.fusion_server.commissioning.setup_server import create_setup_app
from crossfix.fusion_server.editing.store import SiteStore
from crossfix.importers.drawings.walls import read_walls
from tests.fusion_server.rest import serving
from tests.helpers import ROOM_TOML

TOKEN = "the-admin-token"


@pytest.fixture
def site_file(tmp_path):
    (path := tmp_path / "site" / "site.toml").parent.mkdir()
    path.write_text(ROOM_TOML)
    return path


@pytest.fixture
def client(site_file):
    app = create_setup_app(SiteStore(site_file), read_walls, Access(admin_token=TOKEN))
    with serving(app) as client:
        client.base_url, client.headers = f"{client.root}/api/v1/editor", {"Authorization": f"Bearer {TOKEN}"}
        yield client


@pytest.mark.parametrize("bearer", ["", "Bearer another-token"])
def test_no_route_answers_without_the_admin_token_even_on_loopback(client, site_file, bearer):
    for route in (route for router in editor.ROUTERS for route in router.routes):
        url = f"{client.root}/api/v1{route.path.format(number=1)}"
        assert client.request(*route.methods, url, headers={"Authorization": bearer}, json={}).status_code == 403, url
    assert list(site_file.parent.iterdir()) == [site_file]


def test_a_stale_or_faulty_save_says_why(client):
    opened = client.get("site").json()

    def save(**keys):
        return client.put("site", json={"base": opened["version"], "values": opened["values"] | keys})

    for keys, cause in [({"zone": []}, "unknown key 'zone'"), ({"model": None}, "null"), ({"area": 1}, "area")]:
        assert (save(**keys).status_code, cause in save(**keys).text) == (400, True)
    assert client.put("site", content=b"[" * 100_000).status_code == 400
    assert [save(tags={"t": "Pump"}).status_code, save(tags={"t": "Bed"}).status_code] == [200, 409]
    assert client.get("site").json()["values"]["tags"] == {"t": "Pump"}


def test_a_broken_file_is_named_and_a_revision_mends_it(client, site_file):
    opened = client.get("site").json()
    client.put("site", json={"base": opened["version"], "values": opened["values"] | {"tags": {"t": "Pump"}}})
    site_file.write_text("name = ")
    assert "not a TOML file" in client.get("site").json()["detail"]
    assert client.post("revisions/9/restore", json={"base": None}).status_code == 400
    assert client.post("revisions/1/restore", json={"base": None}).json() == opened
    assert [(each["number"], each["present"]) for each in client.get("revisions").json()][:2] == [(4, True), (3, False)]


def test_one_revision_is_the_present_one_and_each_says_what_changed(client):
    opened = client.get("site").json()
    first, *others = opened["values"]["anchors"]
    changed = {"anchors": [first | {"yaw_deg": 12}, *others], "walls": [{"line_m": [[1, 1], [2, 2]], "loss_db": 3}]}
    client.put("site", json={"base": opened["version"], "values": opened["values"] | changed})
    client.post("revisions/1/restore", json={"base": None})
    assert [(each["present"], each["changes"]) for each in client.get("revisions").json()] == [
        (True, f"Anchor {first['id']}: yaw_deg; 1 wall removed"),
        (False, f"Anchor {first['id']}: yaw_deg; 1 wall added"),
        (False, ""),
    ]


def test_an_upload_over_the_limit_is_refused_with_or_without_a_length(client, monkeypatch):
    monkeypatch.setattr(editor, "MAX_UPLOAD_BYTES", 1 << 20)
    for body in (bytes(2 << 20), iter([bytes(1 << 20), b"more"])):
        response = client.post("plans", content=body)
        assert (response.status_code, response.json()) == (413, {"detail": "this may hold at most 1 MB"})


def test_a_plan_is_served_in_a_sandbox_and_nothing_outside_the_folder_is(client, site_file):
    picture = io.BytesIO()
    Image.new("RGB", (300, 200)).save(picture, "GIF")
    response = client.get("plans", params={"image": client.post("plans", content=picture.getvalue()).json()["image"]})
    assert response.headers["content-type"] == "image/png"
    assert response.headers["content-security-policy"].startswith("sandbox")
    (private := site_file.parents[1] / "private.png").write_bytes(b"private")
    names = ["../private.png", str(private), "a\0.png", "x" * 300 + ".png", "site.toml"]
    assert [client.get("plans", params={"image": name}).status_code for name in names] == [404] * 4 + [422]


def test_walls_are_read_with_the_choices_given(client):
    drawing = b'{"type": "LineString", "coordinates": [[0, 0], [400, 300]]}'
    choices = '{"unit_m": 0.01, "materials": {"walls": "wood"}}'
    response = client.post("walls", params={"choices": choices}, content=drawing)
    assert response.json()["walls"] == [{"line_m": [[0, 0], [4, 3]], "material": "wood"}]
    assert client.post("walls", params={"choices": "{}"}, content=b"{").status_code == 400
    assert client.post("walls", params={"choices": '{"unit_m": 0}'}, content=drawing).status_code in (400, 422)


def test_a_save_or_a_restore_that_would_stop_the_locating_needs_a_second_word(client, site_file):
    opened = client.get("site").json()
    rough = opened["values"] | {"anchors": [each | {"surveyed": False} for each in opened["values"]["anchors"]]}
    save = {"base": opened["version"], "values": rough}
    refusal = client.put("site", json=save)
    assert (refusal.status_code, site_file.read_text()) == (428, ROOM_TOML)
    assert "go from 4 to 0" in refusal.text
    assert client.put("site", json=save | {"may_stop_locating": True}).status_code == 200
    assert [client.post(f"revisions/{n}/restore", json={"base": None}).status_code for n in (1, 2)] == [200, 428]


def test_versions_that_are_no_sites_are_not_joined(client):
    values = client.get("site").json()["values"]
    for mine in ({}, values | {"anchors": [{"id": 1}]}, values | {"walls": [{"line_m": [[0, 0]]}]}):
        assert client.post("merge", json={"base": values, "mine": mine, "theirs": values}).status_code == 400
