"""Passwords, keys and sessions, through REST."""

import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from crossfix.fusion_server.accounts import passwords
from crossfix.fusion_server.api.access import Access
from crossfix.fusion_server.history.backup import back_up, restore
from tests.fusion_server.accounts.people import (
    PASSWORD,
    add,
    audit,
    bearer,
    cookie_of,
    key,
    sign_in,
    try_password,
    worker,
)
from tests.fusion_server.rest import ADMIN
from tests.live import wait_for


@pytest.fixture
def api(room):
    with worker(room, None) as client:
        yield client


def status(api, headers, path="/me"):
    return api.get(path, headers=headers).status_code


def test_workers_share_users_keys_sessions_and_the_count_of_guesses(room, location):
    with worker(room, location) as one, worker(room, location) as other:
        add(one, "Zoë Brandt", "operator", kinds=["Pump"], history=False)
        cookie, program = sign_in(one, "ZOE\u0308  brandt"), key(one, "wms", "viewer")
        me = {"name": "Zoë Brandt", "type": "password", "role": "operator", "kinds": ["pump"], "history": False}
        assert (other.get("/me", headers=cookie).json(), status(other, program)) == (me, 200)

        assert one.patch("/users/zoë brandt", json={"kinds": None}, headers=ADMIN).json()["history"] is False
        wait_for(lambda: other.get("/me", headers=cookie).json()["kinds"] is None, 5)
        assert one.delete("/session", headers=cookie).status_code == 204
        assert one.delete("/users/wms", headers=ADMIN).status_code == 204
        assert (status(one, cookie), status(one, program)) == (401, 401)
        wait_for(lambda: (status(other, cookie), status(other, program)) == (401, 401), 5)

        with ThreadPoolExecutor(8) as pool:
            tries = pool.map(lambda each: try_password(each, "Zoë Brandt", "a guess").status_code, [one, other] * 4)
        assert sorted(tries) == [401] * 5 + [429] * 3
        assert [entry["action"] for entry in audit(other, who="zoë brandt")][:2] == ["signed_in", "signed_out"]


def test_a_backup_holds_accounts_and_the_audit_but_no_secret_and_no_session(room, location, tmp_path):
    with worker(room, location) as api:
        add(api, "ana", "admin")
        cookie, program = sign_in(api, "ana"), key(api, "wms", "viewer", kinds=["pump"])
        before = audit(api)
        back_up(location, tmp_path / "backup.db")
    content = (tmp_path / "backup.db").read_bytes()
    assert b"$argon2id$" in content
    assert not [secret for secret in (PASSWORD, program["Authorization"][7:]) if secret.encode() in content]
    restore(tmp_path / "backup.db", str(tmp_path / "restored.db"))
    with worker(room, str(tmp_path / "restored.db")) as api:
        assert (audit(api), len(before)) == (before, 3)
        assert (status(api, cookie), api.get("/me", headers=program).json()["kinds"]) == (401, ["pump"])
        assert status(api, sign_in(api, "ana"), "/users") == 200


def test_guessing_is_slowed_alike_for_known_and_unknown_names(api, monkeypatch):
    add(api, "ana", "viewer")
    for name in ("ana", "nobody"):
        answers = [try_password(api, name, "a guess") for _ in range(6)]
        assert [each.status_code for each in answers] == [401] * 5 + [429]
        assert (answers[0].json()["detail"], answers[5].headers["retry-after"]) == (
            "the name or the password is wrong",
            "2",
        )
    assert try_password(api, "ana").status_code == 429  # Or a guesser would not need to wait for the verdict.
    monkeypatch.setattr(passwords, "FIRST_WAIT_S", 0)
    assert try_password(api, "nobody", "a guess").status_code == 401
    assert try_password(api, "ana").status_code == 204
    monkeypatch.setattr(passwords, "FIRST_WAIT_S", 100)
    assert try_password(api, "nobody").headers["retry-after"] == "200"
    assert try_password(api, "ana", "a slip").status_code == 401
    assert [(entry["who"], entry["status"]) for entry in audit(api, action="signed_in")] == [
        *[("ana", 401)] * 5,
        ("ana", 429),
        ("unknown name", 401),
        ("unknown name", 429),
        ("ana", 204),
        ("ana", 401),
    ]


def test_a_new_password_or_key_ends_the_old_and_its_sessions(api):
    add(api, "ana", "viewer")
    desk, phone = sign_in(api, "ana"), sign_in(api, "ana")
    assert api.put("/me/password", json={"old": "a guess", "new": "battery staple"}, headers=desk).status_code == 403
    assert api.put("/me/password", json={"old": PASSWORD, "new": "short"}, headers=desk).status_code == 400
    desk = cookie_of(api.put("/me/password", json={"old": PASSWORD, "new": "battery staple"}, headers=desk))
    assert (status(api, desk), status(api, phone), try_password(api, "ana").status_code) == (200, 401, 401)
    fresh = api.post("/users/ana/reset", headers=ADMIN).json()["secret"]
    assert (status(api, desk), status(api, sign_in(api, "ana", fresh))) == (401, 200)

    old = key(api, "wms", "viewer")
    new = bearer(api.post("/users/wms/reset", headers=ADMIN).json()["secret"])
    assert (status(api, old), status(api, new)) == (401, 200)
    assert try_password(api, "wms", new["Authorization"][7:]).status_code == 401


def test_a_session_ends_after_a_shift(api, monkeypatch):
    add(api, "ana", "viewer")
    header = try_password(api, "ana").headers["set-cookie"]
    assert all(part in header for part in ("HttpOnly", "SameSite=strict", "Max-Age=57600"))
    monkeypatch.setattr("crossfix.fusion_server.api.gate.PERSONAL_SESSION_S", 1e-9)
    value = try_password(api, "ana").headers["set-cookie"].split(";")[0]
    assert status(api, {"Cookie": value}) == 401


def test_a_cookie_never_gives_more_than_what_was_traded_for_it(api):
    screen = cookie_of(api.post("/session", headers=key(api, "screen", "operator", kinds=["pump"], history=False)))
    api.cookies.clear()
    me = {"name": "screen", "type": "key", "role": "viewer", "kinds": ["pump"], "history": False}
    assert api.get("/me", headers=screen).json() == me
    assert api.post("/session", headers=screen).status_code == 401
    add(api, "ana", "viewer", history=False)
    api.post("/session", headers=ADMIN)
    assert api.get("/me").json()["name"] == "token"
    api.post("/session", json={"name": "ana", "password": PASSWORD})
    assert (api.get("/me").json()["name"], len(api.cookies)) == ("ana", 1)


@pytest.mark.parametrize(
    ("headers", "expected"),
    [
        ({"Sec-Fetch-Site": "same-origin"}, 204),
        ({"Origin": "http://localhost:8000", "Host": "localhost:8000"}, 204),
        ({"Sec-Fetch-Site": "same-site"}, 403),
        ({"Origin": "http://localhost:9000", "Host": "localhost:8000"}, 403),
        ({"Origin": "null"}, 403),
    ],
)
def test_only_the_servers_own_pages_change_anything_with_a_cookie(api, headers, expected):
    add(api, "ana", "admin")
    assert api.post("/admin", headers=sign_in(api, "ana") | headers).status_code == expected


def test_a_server_without_a_token_closes_with_its_first_account_and_stays_so(room, tmp_path):
    access, location = Access(admin_token="changing-token"), str(tmp_path / "h.db")
    with worker(room, location, access) as api:
        assert api.get("/me").json()["name"] == "anonymous"
        add(api, "ana", "viewer")
        assert (api.get("/me").status_code, api.get("/me").json()["ways"]) == (401, {"password": True, "sign_on": None})
        api.delete("/users/ana", headers=ADMIN)
        assert (status(api, {}), status(api, ADMIN)) == (401, 200)
    with closing(sqlite3.connect(location)) as other:
        other.execute("ALTER TABLE crossfix_accounts_stamp RENAME TO unreadable")
    with worker(room, location, access) as api:
        assert status(api, {}) == 401


@pytest.mark.parametrize(
    ("new", "expected", "cause"),
    [
        ({"name": " ANA "}, 409, "is taken"),
        ({"name": "Admin Token"}, 409, "is taken"),
        ({"name": ".."}, 400, "begins with a letter"),
        ({"name": "a\nb"}, 400, "printable"),
        ({"role": "nurse"}, 400, "'viewer', 'operator', 'installer' or 'admin'"),
        ({"role": "admin", "history": False}, 400, "cannot be limited"),
        ({"role": "installer", "kinds": ["pump"]}, 400, "cannot be limited"),
        ({"kinds": []}, 400, "kinds"),
        ({"kind": "pump"}, 400, "kinds"),
        ({"password": "short"}, 400, "8 to 1000 characters"),
        ({"type": "key", "password": PASSWORD}, 400, "has no password"),
    ],
)
def test_a_faulty_user_is_refused_with_the_cause(new, expected, cause, shared_api):
    answer = shared_api.post("/users", json={"name": "ben", "role": "viewer"} | new, headers=ADMIN)
    assert (answer.status_code, cause in answer.json()["detail"]) == (expected, True), answer.text
    listed = shared_api.get("/users", headers=ADMIN).json()["users"]
    assert [(user["name"], user["type"]) for user in listed] == [
        ("ana", "key"),
        ("token", "token"),
        ("admin token", "token"),
    ]


@pytest.fixture(scope="module")
def shared_api(room):
    with worker(room, None) as client:
        add(client, "ana", "viewer", type="key")
        yield client


def test_admins_cannot_lock_themselves_out(api):
    own = key(api, "ops/night", "admin")
    assert api.delete("/users/ops%2Fnight", headers=own).status_code == 409
    assert api.patch("/users/ops%2Fnight", json={"role": "viewer"}, headers=own).status_code == 409
    assert [api.delete("/users/ops%2Fnight", headers=ADMIN).status_code for _ in range(2)] == [204, 404]
