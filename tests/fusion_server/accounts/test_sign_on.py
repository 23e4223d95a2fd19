"""Single sign-on, against glewlwyd."""

from contextlib import contextmanager
from urllib.parse import urlsplit

import pytest

from crossfix.fusion_server.accounts.sign_on import SignOn
from crossfix.fusion_server.api.access import Access
from crossfix.fusion_server.settings_file import load_settings
from crossfix.shared.errors import InputError
from tests.fusion_server.accounts import glewlwyd
from tests.fusion_server.accounts.people import add, audit, try_password, worker
from tests.fusion_server.rest import ADMIN
from tests.live import free_port

pytestmark = pytest.mark.slow

HOME = "http://localhost:8000/"
GROUPS = [
    {"name": "IT", "role": "admin"},
    {"name": "Nurses", "role": "operator", "kinds": ["pump"], "history": False},
    {"name": "Planners", "role": "viewer", "kinds": ["bed"]},
]


@pytest.fixture(scope="module")
def provider(tmp_path_factory):
    with glewlwyd.running(tmp_path_factory.mktemp("glewlwyd"), HOME + "sign-on/callback") as running:
        yield running


@contextmanager
def server(room, provider, location=None, **changes):
    settings = {"issuer": provider.issuer, "url": HOME, "scope": "openid", "groups": GROUPS, **glewlwyd.CLIENT}
    with worker(room, location, Access(admin_token="changing-token", sign_on=SignOn(**settings | changes))) as api:
        yield api


def to_provider(api, provider, username, **properties):
    """Go to the provider and sign in. Return the query with which it sends the browser back."""
    api.cookies.clear()
    provider.describe(username, **properties)
    return urlsplit(provider.authorize(username, api.get(api.root + "/sign-on").headers["location"])).query


def come_back(api, query):
    return api.get(f"{api.root}/sign-on/callback?{query}").headers["location"].removeprefix(HOME)


def sign_on(api, provider, username, **properties):
    return come_back(api, to_provider(api, provider, username, **properties))


def test_groups_give_the_role_at_each_sign_on_and_any_worker_finishes_it(room, provider, tmp_path):
    location = str(tmp_path / "h.db")
    with server(room, provider, location) as api, server(room, provider, location) as other:
        assert api.get("/me").json()["ways"] == {"password": False, "sign_on": "Single sign-on"}
        query = to_provider(api, provider, "17", email="ana@ward.example", groups=["Planners", "Nurses", "Choir"])
        other.cookies = api.cookies
        assert come_back(other, query) == ""
        first = {"Cookie": "; ".join(f"{name}={value}" for name, value in other.cookies.items())}
        me = {"name": "ana@ward.example", "type": "sso", "role": "operator", "kinds": ["pump"], "history": False}
        assert api.get("/me", headers=first).json() == me
        assert api.patch("/users/ana@ward.example", json={"role": "viewer"}, headers=ADMIN).status_code == 400
        assert try_password(api, "ana@ward.example").status_code == 401

        assert sign_on(api, provider, "17", email="ana@ward.example", groups=["Planners"]) == ""
        assert api.get("/me", headers=first).json()["kinds"] == ["bed"]
        assert sign_on(api, provider, "17", email="ana@ward.example", groups=["Choir"]) == "?sign-on=no-role"
        assert (api.get("/me").status_code, api.get("/me", headers=first).status_code) == (401, 401)
        entries = audit(api, search="sign-on/callback ana@ward")
        assert [(each["request"], each["status"]) for each in entries] == [
            ("GET /sign-on/callback", status) for status in (303, 303, 401)
        ]


def test_a_name_at_the_provider_does_not_take_over_an_account(room, provider):
    with server(room, provider) as api:
        add(api, "ana", "admin")
        sign_on(api, provider, "18", email="Ana", groups=["Planners"])
        me = api.get("/me").json()
        assert (me["name"][:5], me["role"]) == ("Ana (", "viewer")


def test_an_answer_that_this_browser_did_not_ask_for_signs_nobody_in(room, provider):
    with server(room, provider) as api:
        query = to_provider(api, provider, "19", groups=["IT"])
        api.cookies.clear()
        for each in (query, "error=access_denied", ""):
            assert (come_back(api, each), api.get("/me").status_code) == ("?sign-on=failed", 401)


def test_a_wrong_secret_or_an_absent_provider_is_logged_with_the_cause(room, provider, caplog):
    with server(room, provider, client_secret="not the secret") as api:
        assert sign_on(api, provider, "19", groups=["IT"]) == "?sign-on=failed"
    with server(room, provider, issuer=f"http://127.0.0.1:{free_port()}") as api:
        assert api.get(api.root + "/sign-on").headers["location"] == HOME + "?sign-on=failed"
    assert ("unauthorized_client" in caplog.text, "ConnectError" in caplog.text) == (True, True)


@pytest.mark.parametrize(
    ("claim", "claims", "role"),
    [
        ("realm_access.roles", {"realm_access": {"roles": ["Planners"]}}, "viewer"),
        ("https://ward.example/groups", {"https://ward.example/groups": "IT"}, "admin"),
        ("groups", {"groups": "NOT IT"}, None),
        ("groups.all", {"groups": ["IT"]}, None),
    ],
)
def test_groups_are_found_wherever_a_provider_puts_them(claim, claims, role):
    grant = SignOn(issuer=HOME, url=HOME, groups=GROUPS, groups_claim=claim, **glewlwyd.CLIENT).grant_for(claims)
    assert (grant and grant.role) == role


@pytest.mark.parametrize(
    ("slip", "cause"),
    [
        (("https://id", "http://id"), "issuer: it must be https"),
        (('"viewer"', '"nurse"'), "groups #1.role"),
        (("client_id", "clientid"), "client_id"),
    ],
)
def test_a_faulty_file_is_refused_with_the_place(tmp_path, slip, cause):
    text = 'issuer = "https://id.example"\nclient_id = "a"\nclient_secret = "top secret"\nurl = "https://map.example"\n'
    (path := tmp_path / "sign-on.toml").write_text((text + '[[groups]]\nname = "x"\nrole = "viewer"').replace(*slip))
    with pytest.raises(InputError, match=cause) as refusal:
        load_settings(path, SignOn)
    assert "top secret" not in str(refusal.value)
