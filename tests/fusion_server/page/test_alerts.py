"""Alerts and the admin token, in Chromium."""

from playwright.sync_api import expect

from tests.fusion_server.page.screen import row
from tests.fusion_server.page.sites import ADMIN_TOKEN, DEPOT, ZONE, running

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
        page.set_viewport_size({"width": 740, "height": 360})  # A phone on its side has the narrowest panel.
        page.reload()
        page.wait_for_selector("#detail:not([hidden])")
        page.keyboard.press("Escape")
        page.click("#tabs >> text=Alerts")
        expect(count).to_have_text("1")
        assert page.evaluate("tabs.scrollWidth <= tabs.clientWidth")
        expect(forklift).to_contain_text("Cleared")
