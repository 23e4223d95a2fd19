"""Alerts and the admin token, in Chromium."""

import time

import httpx
from playwright.sync_api import expect

from crossfix.fusion_server.history.changes import Changes
from crossfix.fusion_server.history.store import Store
from tests.fusion_server.history.rows import sample
from tests.fusion_server.page.screen import row
from tests.fusion_server.page.sites import ADMIN_TOKEN, DEPOT, ZONE, running
from tests.live import wait_for

RULES = f"""
alerts = [
  {{ name = "Keep clear", when = "enters", zone = "{ZONE}" }},
  {{ name = "Anchors", when = "anchor", enabled = false }},
]
"""


def test_an_alert_is_shown_acknowledged_and_cleared(tmp_path, visit):
    with running(DEPOT._replace(toml=RULES + DEPOT.toml), tmp_path) as site:
        page = visit(site.url)
        count, forklift = page.locator("#alert-count"), row(page, f"Forklift <i>7</i> entered {ZONE}")
        expect(count).to_have_text("1")  # From before the page was opened.
        page.click("#tabs >> text=Alerts")
        site.move("t1", (107, -18, 1.2))
        expect(count).to_have_text("2")
        expect(forklift).to_contain_text("Active · Keep clear")

        forklift.click()
        row(page, "Acknowledge").click()
        page.keyboard.press("Escape")
        row(page, "Acknowledge").click()
        page.fill("#admin input", "a-wrong-token")
        page.keyboard.press("Enter")
        expect(page.locator("#admin .problem")).to_contain_text("--admin-token")
        page.fill("#admin input", ADMIN_TOKEN)
        page.keyboard.press("Enter")
        expect(forklift).to_contain_text("Acknowledged")
        page.get_by_role("button", name="Clear", exact=True).click()  # The token is not asked for again.
        expect(count).to_have_text("1")
        assert [alert["tag"] for alert in site.get("alerts?state=cleared")["alerts"]] == ["t1"]
        kept = page.evaluate("JSON.stringify([{...localStorage}, {...sessionStorage}, location.href])")
        assert ADMIN_TOKEN not in kept + str(page.context.cookies()) + page.content()

        row(page, "Show on the map").click()
        expect(page.locator("#detail-name")).to_have_text("Forklift <i>7</i>")

        page.keyboard.press("Escape")
        page.click("#tabs >> text=Alerts")
        admin = {"headers": {"Authorization": f"Bearer {ADMIN_TOKEN}"}, "trust_env": False}
        httpx.patch(f"{site.url}/api/v1/assets/t1", json={"name": "Truck"}, **admin)
        expect(row(page, f"Truck entered {ZONE}")).to_be_visible()
        httpx.delete(f"{site.url}/api/v1/assets/t1", **admin)
        expect(forklift).to_be_visible()
        row(page, "Show on the map").click()
        page.set_viewport_size({"width": 740, "height": 360})  # A phone on its side has the narrowest panel.
        page.reload()
        page.wait_for_selector("#detail:not([hidden])")
        page.keyboard.press("Escape")
        page.click("#tabs >> text=Alerts")
        expect(count).to_have_text("1")
        assert page.evaluate("tabs.scrollWidth <= tabs.clientWidth")
        expect(forklift).to_contain_text("Cleared")


def test_a_shorter_retention_is_confirmed_on_the_map(tmp_path, visit):
    with running(DEPOT, tmp_path) as site:
        (history,) = tmp_path.glob("crossfix-*.db")
        Store(str(history)).write(Changes([sample("old", time.time() - 20 * 86_400)]))
        text = site.site_file.read_text(encoding="utf-8")
        site.site_file.write_text(text.replace("history = { ", "history = { retention_days = 7, "), encoding="utf-8")
        page = visit(site.url)
        page.click("#tabs >> text=Alerts")
        (alert := row(page, "Expiry would delete 23 days")).click()
        assert site.get("history?tag=old")["positions"]
        page.once("dialog", lambda dialog: dialog.accept())
        row(page, "Delete the old history now").click()
        page.fill("#admin input", ADMIN_TOKEN)
        page.keyboard.press("Enter")
        expect(alert).to_contain_text("Cleared")
        wait_for(lambda: not site.get("history?tag=old")["positions"])
