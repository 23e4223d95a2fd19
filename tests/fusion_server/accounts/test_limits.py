"""Every role on every route, and what a limited account can find out. The routes come from OpenAPI."""

import json
import re
import threading
import time
from contextlib import ExitStack, contextmanager
from dataclasses import fields
from itertools import product, zip_longest
from types import SimpleNamespace

import pytest
import tomlkit
from fastapi.routing import APIRoute, iter_route_contexts

from crossfix.fusion_server.accounts.callers import ROLES, Caller
from crossfix.fusion_server.api.app import create_app
from crossfix.fusion_server.api.commissioning import add_commissioning
from crossfix.fusion_server.api.common import View
from crossfix.fusion_server.api.editor import add_editor
from crossfix.fusion_server.api.guard import PUBLIC, need_of, needs
from crossfix.fusion_server.api.narrowing import narrowed
from crossfix.fusion_server.commissioning.task import Commissioning
from crossfix.fusion_server.editing.store import SiteStore
from crossfix.locating.engines import open_engine
from crossfix.shared.reports.reports import Reports
from crossfix.shared.site import load_site
from crossfix.shared.site.watch import SiteWatch
from crossfix.shared.transport.broker import Message
from tests.fusion_server.accounts.people import TOKENS, audit, bearer, key
from tests.fusion_server.rest import ADMIN, ZONES, Served, serving
from tests.live import wait_for

pytestmark = pytest.mark.slow

RULES = [
    {"name": "In the west", "when": "enters", "zone": "west"},
    {"name": "Crowd", "when": "too_many", "zone": "west", "limit": 1},
    {"name": "Staff", "when": "too_many", "kind": "person", "limit": 0},
    {"name": "Near", "when": "too_near", "kind": "pump", "other_kind": "person", "distance_m": 5},
    {"name": "Quiet", "when": "silent", "kind": "pump"},
    {"name": "Pumps", "when": "too_many", "kind": "pump", "limit": 0},
]
#: Only people are ever at this x, or are this warm.
SECRET_X_M, SECRET_C = 1.37, 38.25
MARKS = re.compile(r"badge|faint|stranger|Quill|Roster|oncology|x_m\W+1\.3|,1\.3\d*,|38\.25")
#: Numbers that count on across all of a site's tags, random ids, and the anchors' traffic.
UNSTABLE = re.compile(
    r"\b\d{16}\b|asset-\w+|\"(reports|reports_hz|received_bytes|bearing_residual_deg|revision|assets_revision)\":[^,}]*"
)


def live_through(served, *, with_people):
    """Live the same minute with and without the people. `band` goes from a patient to a pump, and `relay` back."""

    def stand(seconds, pumps, people):
        records = [{"tag": tag, "button": "press"} for tag in [*pumps, *people * with_people]]
        records += [{"tag": tag, "temperature_c": 20} for tag in pumps]
        records += [{"tag": "badge", "temperature_c": SECRET_C}] * with_people
        records += [{"tag": "idle", "battery_percent": 3}, {"tag": "idle", "button": "long_press"}]
        served.stand(seconds, **pumps, **dict.fromkeys(people * with_people, (SECRET_X_M, 4.5)))
        if with_people:
            served.bus.hear(Reports.build(served.bus.site, 1, tag="faint", anchor=0, range_m=3, rssi_dbm=-70))
        message = Message(served.node.topics.of("telemetry", "gateway"), json.dumps(records).encode())
        served.node.telemetry.inbox.step([message], served.bus.now_s)
        served.stand(1)

    for tag in ("pump", "relay"):
        served.describe(tag, name=f"Infusion {tag}", kind="Pump")
    for tag in ("badge", "faint", "band", "idle") * with_people:
        served.describe(tag, name="Dr Quill", kind="person", labels={"ward": "oncology"})
    stand(3, {"pump": (2.5, 2), "relay": (6, 2)}, ["badge", "band", "idle", "stranger"])
    served.stand(8, pump=(2.5, 2))
    for tag in ("band", "idle"):
        served.change("POST", "/assets", 201, name=f"Infusion {tag}", kind="pump", tag=tag)
    served.change("PUT", "/assets/relay/tag", tag=None)
    if with_people:
        served.change("POST", "/assets", 201, name="Dr Quill", kind="person", tag="relay")
    served.stand(1)
    stand(2, {"pump": (2.5, 2), "band": (3, 3)}, ["badge", "relay", "stranger"])
    served.get("/tags")


@contextmanager
def whole_server(room, folder, epoch_s, *, with_people):
    """Give a client for all the routes that `crossfix serve` has."""
    site = room.changed(
        zones=ZONES, alerts=RULES, tags={"band": "Roster 1", "badge": "Roster 2"} if with_people else {}
    )
    site = site.changed(
        tracking={"stale_s": 3, "gone_s": 5}, world={"latitude_deg": 50, "longitude_deg": 8, "x_bearing_deg": 90}
    )
    values = site.model_dump(mode="json", exclude_none=True, exclude_defaults=True)
    (site_file := folder / "site.toml").write_text(tomlkit.dumps(values))
    with Served(load_site(site_file), str(folder / "h.db"), epoch_s) as served:
        live_through(served, with_people=with_people)
        stop, store = threading.Event(), SiteStore(site_file)
        app = create_app(served.bus.view, SimpleNamespace(answering=True), TOKENS, stop)
        add_editor(app, store, None)
        add_commissioning(app, Commissioning(served.bus.view, SiteWatch(site_file, None, open_engine), store))
        with serving(app) as api:
            api.app, api.served, api.pumps = app, served, key(api, "pumps", "viewer", kinds=["pump"])
            try:
                yield api
            finally:
                stop.set()


@pytest.fixture(scope="module")
def twins(room, tmp_path_factory):
    """A hospital, and the same without its people."""
    epoch_s = float(int(time.time()) - 100)
    with ExitStack() as stack:
        yield [
            stack.enter_context(whole_server(room, tmp_path_factory.mktemp("twin"), epoch_s, with_people=people))
            for people in (True, False)
        ]


@pytest.fixture
def api(twins):
    return twins[0]


def operations(api):
    """Yield the method, path and description of each route in OpenAPI."""
    for path, methods in api.get(api.root + "/openapi.json", headers=ADMIN).json()["paths"].items():
        yield from ((method.upper(), path, operation) for method, operation in methods.items())


def ask(api, method, path, headers, **options):
    """Return the status and the text. Of a stream, that is what it has to tell at once."""
    with api.stream(method, api.root + path, headers=headers, **options) as response:
        if "event-stream" not in response.headers.get("content-type", ""):
            return response.status_code, response.read().decode()
        chunks = response.iter_text()
        text = next(chunks)
        if "after" in options.get("params", {}) and "event:" not in text:
            text += next(chunks)
        return response.status_code, text


def questions(path, operation, asset_id, alert_ids):
    """Yield a route's path and query, with each parameter in turn set to ask after the people."""
    tags = ["badge", "band", "relay", "idle", "faint", "stranger", "pump"]
    values = dict.fromkeys(("tag", "near_tag", "to_tag"), tags[:4])
    values |= {"kind": ["person"], "label": ["ward=oncology"], "search": ["quill", "roster"], "asset": [asset_id]}
    values |= {"zone": ["west"], "near": ["1,4"], "format": ["excel"], "described": [False], "untagged": [True]}
    values |= {"after": [0] if "stream" in path else []}
    parameters = [each for each in operation.get("parameters", ()) if each["in"] == "query"]
    assert not [each["name"] for each in parameters if each.get("required")], f"give {path} its parameters here"
    queries = [{each["name"]: value} for each in parameters for value in values.get(each["name"], ())]
    ids = alert_ids if "/alerts/" in path else [*tags, asset_id] if "{" in path else [""]
    for id in ids:
        yield re.sub(r"{\w+}", str(id), path), {}
    yield from ((re.sub(r"{\w+}", "band", path), query) for query in queries)


def difference(*texts):
    """Return the place where two answers part. Radii and heat maps differ a little, as they are estimates."""
    parts = [re.split(r"(\d+(?:\.\d+)?)", UNSTABLE.sub("", text)) for text in texts]
    for index, (own, other) in enumerate(zip_longest(*parts, fillvalue="0")):
        if abs(float(own) - float(other)) > 0.02 if index % 2 else own != other:
            return ["".join(each[max(0, index - 10) : index + 10]) for each in parts]
    return None


def test_no_answer_to_an_account_that_sees_pumps_depends_on_the_people(twins):
    """Comparing twins also finds a leak through a count, a heat map or a total, which no search for an id would."""
    (api, twin), shown_to_all, leaks = twins, set(), {}
    asset_id = api.get("/assets/badge", headers=ADMIN).json()["id"]
    alert_ids = [alert["id"] for alert in api.get("/alerts", headers=ADMIN).json()["alerts"]]
    for method, path, operation in operations(api):
        if method != "GET" or operation.get("security", [{}]) == [] or scopes(operation)[0] != "viewer":
            continue
        for url, query in [] if scopes(operation)[1] == "all" else questions(path, operation, asset_id, alert_ids):
            status, text = ask(api, "GET", url, api.pumps, params=query)
            echoes = "|".join(
                re.escape(str(each)) for each in (*query.values(), *url.split("/")) if MARKS.search(str(each))
            )
            if status >= 500 or MARKS.search(re.sub(echoes, "", text) if status >= 400 else text):
                leaks.setdefault(path, (url, query, text))
            twin_status, twin_text = ask(twin, "GET", url, twin.pumps, params=query)
            is_comparable = "/alerts/{" not in path and path != "/api/v1/learning"  # A site learns from all its tags.
            if is_comparable and (found := difference(f"{status} {text}", f"{twin_status} {twin_text}")):
                leaks.setdefault(path, (url, query, found))
            if path not in shown_to_all and MARKS.search(ask(api, "GET", url, ADMIN, params=query)[1]):
                shown_to_all.add(path)
    assert not leaks, "\n".join(map(str, leaks.values()))
    assert len(shown_to_all) >= 25, shown_to_all
    assert [tag["tag"] for tag in api.get("/tags", headers=api.pumps).json()["tags"]] == ["band", "pump"]
    rules = {alert["rule"] for alert in api.get("/alerts", headers=api.pumps).json()["alerts"]}
    assert rules == {"In the west", "Pumps", "Button pressed", "Battery low", "Quiet"}
    assert {row["tag"] for row in api.get("/history", headers=api.pumps).json()["positions"]} == {
        "band",
        "pump",
        "relay",
    }


def scopes(operation):
    return operation["security"][0]["HTTPBearer"]


#: What the manual promises, written out, so that a slip in a route's own declaration shows too.
PROMISED = {
    "GET /api/v1/(users|audit).*": "admin",
    "(POST|PATCH|DELETE) /api/v1/users.*": "admin",
    "DELETE .*/history|POST /api/v1/history/expire": "admin",
    "POST /api/v1/alerts/.*|(POST|PATCH|PUT) /api/v1/assets.*|DELETE /api/v1/assets/{id}": "operator",
    "(POST|DELETE) /api/v1/(learning|rollout|anchors).*|.* /api/v1/editor.*": "installer",
    "GET /api/v1/(tags|zones|history|events|visits|heatmap|stream|alerts|assets|site|me)": "viewer",
}


def test_every_role_on_every_route(api):
    routes = {(method, path): scopes(each) for method, path, each in operations(api) if each.get("security")}
    public = set()
    for context in iter_route_contexts(api.app.routes):
        if isinstance(route := context.original_route, APIRoute):
            if PUBLIC[0] in route.dependencies:
                public.add(context.path)
            elif context.path != "/docs/oauth2-redirect":  # OpenAPI leaves out the editor's.
                routes.setdefault((min(route.methods), context.path), [need_of(route).role, need_of(route).about])
    assert public == {"/", "/editor", "/healthz", "/readyz", "/api/v1/session"}

    callers = [(key(api, role, role), role, None) for role in ROLES]
    callers += [(bearer(TOKENS.token), "viewer", None), (ADMIN, "admin", None), ({}, None, None)]
    callers += [(key(api, "beds", "operator", kinds=["bed"]), "operator", "all")]
    callers += [(key(api, "live", "installer", history=False), "installer", "history")]
    done = threading.Event()

    def step():  # A deletion waits for the fusion thread.
        while not done.wait(0.05):
            api.served.bus.publish()

    (stepping := threading.Thread(target=step)).start()
    try:
        for ((method, path), (needed, about)), (headers, role, barred) in product(routes.items(), callers):
            for pattern, promised in PROMISED.items():
                assert needed == promised or not re.fullmatch(pattern, f"{method} {path}"), (method, path)
            assert method == "GET" or needed != "viewer" or path.endswith(("/me/password", "/preview")), (method, path)
            assert about == "history" or not re.search(
                "GET .*/(history|events|visits|heatmap|reports)", f"{method} {path}"
            )
            status, text = ask(api, method, re.sub(r"{\w+}", "0", path), headers)
            if role is None:
                assert status == (303 if path == "/docs" else 401), (method, path)
            else:
                is_allowed = ROLES.index(role) >= ROLES.index(needed) and about != barred
                assert (status not in (401, 403), status < 500) == (is_allowed, True), (method, path, role, text)
    finally:
        done.set()
        stepping.join()
    refused = {entry["request"].split()[0] for entry in audit(api, who="viewer", search="refused")}
    assert refused >= {"POST", "PATCH", "DELETE"}


def test_a_route_that_declares_nothing_or_cannot_keep_to_kinds_is_refused(api):
    def answer(server: View):
        return "open"

    api.app.add_api_route("/undeclared", answer, include_in_schema=False)
    api.app.add_api_route("/careless", answer, include_in_schema=False, dependencies=needs("viewer", "history"))
    try:
        asked = product(("/undeclared", "/careless"), (ADMIN, api.pumps))
        assert [ask(api, "GET", path, headers)[0] for path, headers in asked] == [403, 403, 200, 403]
    finally:
        del api.app.routes[-2:]


def test_each_part_of_the_view_is_narrowed_or_known_to_need_none(api):
    whole = api.served.bus.view
    narrow = narrowed(whole, Caller("ana", "key", "viewer", frozenset(["pump"])))
    same = {field.name for field in fields(whole) if getattr(whole, field.name) is getattr(narrow, field.name)}
    of_no_tag = {"_revision", "topics", "drops", "utc_s", "anchors", "bearing_residuals_deg", "learning", "accounts"}
    for_unlimited_routes = {"metrics", "audit", "request_deletion", "gateways", "inspections"}
    assert same <= {*of_no_tag, *for_unlimited_routes, "history"}


def test_a_limited_operator_cannot_make_a_colleague_a_pump(api):
    porter = key(api, "porter", "operator", kinds=["pump"])
    alert = api.get("/alerts?tag=badge", headers=ADMIN).json()["alerts"][0]
    before = api.get("/assets", headers=ADMIN).json()
    assert api.post(f"/alerts/{alert['id']}/acknowledge", headers=porter).status_code == 404
    for tag in ("badge", "relay", "stranger"):
        tries = [
            api.patch(f"/assets/{tag}", json={"kind": "pump"}, headers=porter),
            api.post("/assets", json={"kind": "pump", "tag": tag}, headers=porter),
            api.put("/assets/pump/tag", json={"tag": tag}, headers=porter),
            api.post("/assets.csv", content=f"tag,kind\n{tag},pump\n", headers=porter),
        ]
        assert [(each.status_code, "Quill" in each.text) for each in tries] == [(403, False)] * 4, tag
    assert api.delete("/assets/badge", headers=porter).status_code == 403
    assert api.patch("/assets/pump", json={"kind": "bed"}, headers=porter).status_code == 403
    assert api.get("/assets", headers=ADMIN).json() == before
    assert api.patch("/assets/spare", json={"kind": "pump"}, headers=porter).json()["kind"] == "Pump"


def test_a_stream_keeps_to_the_limit_follows_the_assets_and_ends_with_its_key(api):
    served, own = api.served, key(api, "screen", "viewer", kinds=["pump"])
    with api.stream("GET", "/stream", headers=own) as response:
        chunks, text = response.iter_text(), ""
        served.describe("new", kind="pump")
        served.describe("badge-2", kind="person")
        served.stand(2, new=(3, 3), **dict.fromkeys(("badge", "badge-2"), (SECRET_X_M, 4.5)))
        records = [{"tag": "badge", "button": "long_press", "battery_percent": 3}, {"tag": "new", "button": "press"}]
        served.node.telemetry.inbox.step(
            [Message(served.node.topics.of("telemetry", "g"), json.dumps(records).encode())], 0
        )
        served.delete_history("badge-2")
        served.stand(1, new=(3, 3))
        while not all(part in text for part in ("event: positions", "event: enter", "event: press", "event: alert")):
            text += next(chunks)
        time.sleep(0.1)
        api.delete("/users/screen", headers=ADMIN)
        text += "".join(chunks)
    assert ('"new"' in text, MARKS.search(text)) == (True, None)


def test_without_history_neither_a_stream_nor_the_alerts_give_the_past(api):
    live = key(api, "desk", "viewer", history=False)
    assert api.get("/alerts?state=cleared", headers=ADMIN).json()["alerts"]
    assert {alert["state"] for alert in api.get("/alerts", headers=live).json()["alerts"]} == {"active"}
    api.served.bus.wait(70, 5)
    api.served.stand(1, late=(3, 3))
    wait_for(lambda: api.get("/events?tag=late", headers=ADMIN).json()["events"])
    for headers, has_past in ((ADMIN, True), (live, False)):
        text = ask(api, "GET", "/api/v1/stream", headers, params={"after": 0})[1]
        assert ('"late"' in text, '"enter","tag":"badge"' in text) == (True, has_past), text
    assert "GET /api/v1/stream?after=0" in [entry["request"] for entry in audit(api, who="admin token", action="read")]
