"""What the site has learned, in Chromium. How the server comes by corrections is tested without a browser."""

from playwright.sync_api import expect

from tests.fusion_server.page.screen import row
from tests.fusion_server.page.sites import ADMIN_TOKEN


def test_corrections_are_shown_and_can_be_reset(depot, visit):
    def with_corrections(route):
        if route.request.method != "GET":
            return route.continue_()
        answer = route.fetch().json()
        answer["anchors"][1] |= {
            "correction": {"shift_m": [0.03, -0.04, 0], "turn_deg": [0, 0, -4.12], "range_bias_m": 0},
            "deviation": {"shift_m": [0.02, 0, 0], "turn_deg": [0, 0, 0.3], "range_bias_m": 0},
        }
        answer["anchors"][2]["gain_db"] = 2.54
        accuracies = [{"time_s": 1000, "accuracy_m": 0.4}, {"time_s": 2000, "accuracy_m": 0.25}]
        return route.fulfill(json=answer | {"places": 1200, "accuracy_m": 0.25, "accuracies": accuracies})

    page = visit(depot.url)
    page.route("**/api/v1/learning", with_corrections)
    page.click("#tabs >> text=Anchors")
    expect(row(page, "a1")).to_contain_text("moved 5 ± 2 cm, turned −4.1 ± 0.3°")  # noqa: RUF001
    expect(row(page, "a2")).to_contain_text("gain +2.5 dB")
    expect(row(page, "has learned")).to_contain_text("From 1,200 places · 2 of 4 anchors corrected")
    row(page, "has learned").click()
    expect(page.locator("#learning-chart h3")).to_have_text("Estimated error of a single fix: 0.25 m")
    expect(page.locator("#learning-rows tr", has_text="a1")).to_contain_text("5 ± 2 cm")
    page.once("dialog", lambda dialog: dialog.accept())
    page.click("#reset-learning")
    page.fill("#admin input", ADMIN_TOKEN)
    page.keyboard.press("Enter")
    expect(page.locator("#learning-outcome")).to_have_text("The site learns anew.")
    page.unroute_all(behavior="ignoreErrors")
