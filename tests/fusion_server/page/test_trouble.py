"""The page when something is wrong, and signing in."""

import signal
from urllib.parse import quote

from playwright.sync_api import expect

from tests.fusion_server.page.screen import FRESH, pixels, row, search, two_dots
from tests.fusion_server.page.sites import ADMIN_TOKEN, CLINIC, DEPOT, start_broker
from tests.helpers import run_crossfix
from tests.live import free_port, get_json, wait_for


def test_nothing_looks_fresh_without_the_server_and_the_page_comes_back(depot, visit):
    page = visit(depot.url)
    two_dots(page)

    def expect_outage():
        expect(page.locator("#notice")).to_contain_text("Connection lost")
        expect(page.locator(".row .stale")).to_have_count(2)
        wait_for(lambda: not len(pixels(page, FRESH, least_alpha=20)))

    def expect_recovery():
        expect(page.locator(".row .fresh")).to_have_count(2)
        expect(page.locator("#notice")).to_be_hidden()

    depot.server.terminate()
    depot.server.wait()
    expect_outage()
    depot.server = depot.lab.serve(depot.site_file, "--admin-token", ADMIN_TOKEN, port=depot.server.port)
    expect_recovery()
    depot.server.send_signal(signal.SIGSTOP)  # The sockets stay open, as when a network dies.
    try:
        expect_outage()
    finally:
        depot.server.send_signal(signal.SIGCONT)
    expect_recovery()


def test_a_hung_broker_is_not_blamed_on_the_anchors_and_is_told_of_in_a_replay(depot, visit):
    page = visit(depot.url)
    search(page, "Forklift")
    page.click("#open-replay")
    expect(page.locator("#status")).to_have_text("Replay")
    depot.broker.send_signal(signal.SIGSTOP)
    try:
        assert "lost its MQTT broker" in wait_for(lambda: page.text_content("#notice"))
        expect(page.locator("#notice")).to_be_visible()
    finally:
        depot.broker.send_signal(signal.SIGCONT)
    expect(page.locator("#notice")).to_be_hidden()


def test_an_unreadable_plan_is_told_of_beside_any_other_notice(lab, visit):
    site_file = DEPOT.write(lab.folder)
    (lab.folder / "plan.svg").write_text("not a picture")
    url = lab.serve(site_file).url
    wait_for(lambda: get_json(f"{url}/healthz"))
    expect(visit(url).locator("#notice strong")).to_contain_text(["MQTT broker", "floor plan cannot be shown"])


def test_a_missing_plan_is_refused_at_the_start(lab, tmp_path):
    site_file = CLINIC.write(tmp_path)
    (tmp_path / "plan.svg").unlink()
    result = run_crossfix("serve", site_file, "--port", free_port(), "--broker", lab.broker_url, cwd=tmp_path)
    assert "floor 'First': plan.image: there is no file" in result.stderr


def test_the_token_is_traded_for_a_cookie_and_an_empty_site_says_why(lab, visit):
    token = "s3cret+&%41<token>"
    url = lab.serve(DEPOT.write(lab.folder), "--token", token).url
    wait_for(lambda: get_json(f"{url}/healthz"))
    page = visit(url)
    page.fill("#token", "not-the-token")
    page.keyboard.press("Enter")
    expect(page.locator("#sign-in-problem")).to_contain_text("not accepted")
    assert "depot" not in page.content()
    page.fill("#token", token)
    page.keyboard.press("Enter")
    expect(page.locator("#site-name")).to_have_text("depot")
    page.reload()
    expect(page.locator("#notice")).to_contain_text("MQTT broker")
    start_broker(lab)
    expect(page.locator("#notice")).to_contain_text("No anchor is connected")

    page = visit(f"{url}/#token={quote(token, safe='')}")
    expect(page.locator("#site-name")).to_have_text("depot")
    assert page.url == f"{url}/"
    assert page.evaluate("[document.cookie, localStorage.length, sessionStorage.length]") == ["", 0, 0]
    assert [cookie["httpOnly"] for cookie in page.context.cookies()] == [True]
    assert "s3cret" not in lab.log("server")
    lab.anchor(lab.folder / "site.toml", "a0")
    expect(page.locator("#notice")).to_contain_text("Too few anchors are up")
    lab.anchor(lab.folder / "site.toml", "a1")
    expect(page.locator("#notice")).to_contain_text("No anchor hears anything")
    page.context.clear_cookies()
    expect(page.locator("#sign-in")).to_be_visible()

    page.goto(f"{url}/docs")
    page.fill("#token", token)
    page.keyboard.press("Enter")
    expect(page.get_by_text("/api/v1/zones")).to_be_visible()


def test_a_faulty_anchor_is_shown_with_its_offer(depot, visit):
    """The server's verdict is put into its answer here. How it comes to one is tested without a browser."""
    fault = {
        "kind": "knocked",
        "anchors": ["a1"],
        "message": "anchor 'a1' has turned",
        "change": {"a1": {"yaw_deg": 9}},
    }

    def with_fault(route):
        answer = route.fetch().json()
        answer["anchors"][1] |= {"state": "knocked", "up": False, "problem": "it is not trusted", "fault": fault}
        answer["anchors"][0] |= {"release": "0.1.0", "behind": True}
        route.fulfill(json=answer)

    page = visit(depot.url)
    page.route("**/api/v1/anchors", with_fault)
    expect(page.locator("#notice")).to_contain_text("is not trusted")
    page.click("#tabs >> text=Anchors")
    expect(page.get_by_text("behind the server, on release 0.1.0")).to_be_visible()
    expect(row(page, "Accept the new pose")).to_contain_text("yaw_deg = 9")
    page.route("**/anchors/a1/accept", lambda route: route.fulfill(json=fault))
    row(page, "Accept the new pose").click()
    page.fill("#admin input", ADMIN_TOKEN)
    with page.expect_request("**/anchors/a1/accept") as asked:
        page.keyboard.press("Enter")
    assert (asked.value.method, asked.value.headers["authorization"]) == ("POST", f"Bearer {ADMIN_TOKEN}")
    page.unroute_all(behavior="ignoreErrors")
