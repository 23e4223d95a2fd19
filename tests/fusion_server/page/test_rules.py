"""Rules, telemetry and the record of alerts, in Chromium and mostly at a phone's width."""

import json
import os

import pytest
from playwright.sync_api import expect

from crossfix.shared.site import load_site
from tests.fusion_server.page.screen import PHONE, row
from tests.fusion_server.page.sites import ADMIN_TOKEN, DEPOT, ZONE, anchor_tables, running
from tests.live import wait_for

RULES = """
time_zone = "Europe/Berlin"
alerts = [{ name = "Anchors", when = "anchor", for_s = 0 }]
"""
#: With the depot's own a3, twelve anchors never connect.
SPARES = anchor_tables("spare", 2.6, [(101 + n / 2, -14.2, -90) for n in range(11)])


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with running(DEPOT._replace(toml=RULES + DEPOT.toml + SPARES), tmp_path_factory.mktemp("rules")) as site:
        client = site.lab.client()
        site.say = lambda *records: client.publish("crossfix/depot/telemetry/gateway", json.dumps(records), qos=1)
        yield site


def give_token(page):
    page.fill("#admin input", ADMIN_TOKEN)
    page.keyboard.press("Enter")


def fits(page, selector):
    """Check that nothing sticks out sideways."""
    if folder := os.environ.get("SHOTS"):
        page.screenshot(path=f"{folder}/{selector.strip('#').split()[0]}-{page.viewport_size['width']}.png")
    assert page.locator(selector).evaluate("(node) => node.scrollWidth <= node.clientWidth")


def test_a_rule_is_added_previewed_edited_switched_off_and_removed(site, visit):
    page = visit(site.url, **PHONE)
    page.wait_for_selector(".row")
    page.click("#tabs >> text=Alerts")
    page.click("#open-rules")
    page.click("text=New rule")
    form = page.locator("#rule")
    form.get_by_label("Name").fill("<u>Night</u>/1")
    form.get_by_label("Raise an alert when").select_option("too_near")
    expect(form).to_contain_text("Fill in the rest")
    form.get_by_label("Distance, in m").fill("6")
    expect(form.locator(".chip.now")).to_have_count(2)
    expect(form).to_contain_text("It is about 3 tags: 2 would meet it now.")
    form.get_by_text("Only at certain times (Europe/Berlin)").click()
    form.get_by_label("From", exact=True).fill("22:00")
    form.get_by_label("Until").fill("06:00")
    form.get_by_label("Sun").uncheck()
    form.get_by_label("For at least").fill("90")
    fits(page, "#rule")
    form.get_by_role("button", name="Save").click()
    give_token(page)
    listed = page.locator(".rule", has_text="<u>Night</u>/1")
    expect(listed).to_contain_text(
        "A tag is within 6 m of any tag for 1 h 30 min · Mon, Tue, Wed, Thu, Fri, Sat · 22:00"
    )
    fits(page, "#rules .scroll")

    listed.get_by_role("switch").click()
    wait_for(lambda: not load_site(site.site_file).alerts[-1].enabled)
    listed.get_by_role("button").click()
    expect(form.get_by_label("For at least")).to_have_value("90")
    form.get_by_label("Raise an alert when").select_option("too_few")
    form.get_by_label("Fewer than").fill("2")
    form.get_by_role("checkbox", name=ZONE).check()
    expect(form.locator(".chip.now")).to_have_text(f"{ZONE}: 1")
    form.get_by_label("With labels").fill("free")
    form.get_by_role("button", name="Save").click()
    expect(form.get_by_role("alert")).to_contain_text("Write labels as")
    form.get_by_label("With labels").fill("state = free")
    form.get_by_role("button", name="Save").click()
    expect(listed).to_contain_text("Fewer than 2")
    assert load_site(site.site_file).alerts[-1].model_dump(exclude_defaults=True, exclude={"name", "days"}) == {
        "when": "too_few",
        "zone": ZONE,
        "labels": {"state": "free"},
        "limit": 2,
        "for_s": 5400,
        "hours": "22:00-06:00",
        "enabled": False,
    }
    listed.get_by_role("button").click()
    page.once("dialog", lambda dialog: dialog.accept())
    form.get_by_role("button", name="Remove").click()
    expect(listed).to_have_count(0)


def test_a_card_shows_telemetry_and_alerts_and_a_new_alert_comes_through_it(site, visit):
    site.say({"tag": "t1", "battery_percent": 80, "temperature_c": 21.54})
    wait_for(lambda: site.get("tags/t1/telemetry") and len(site.get("alerts?type=anchor&state=open")["alerts"]) == 12)
    page = visit(f"{site.url}/#tag=t1", **PHONE)
    expect(page.locator("#detail-telemetry .chip")).to_have_text(["Battery 80%", "21.5 °C"])
    expect(page.locator("#new-alert")).to_be_hidden()
    site.say({"tag": "t1", "battery_percent": 7}, {"tag": "t9", "button": "double_press"})
    expect(page.locator("#detail-alerts")).to_contain_text("Has a low battery (7%)")
    expect(page.locator("#new-alert")).to_have_text("Spare trolley: double press (place unknown)")
    fits(page, "#detail")
    tools, legend = (page.locator(each).bounding_box() for each in (".zoom", "#open-legend"))
    assert tools["y"] + tools["height"] < legend["y"]
    page.locator("#detail-alerts").get_by_role("button", name="Acknowledge").click()
    give_token(page)
    expect(page.locator("#detail-alerts")).to_contain_text("Acknowledged")
    page.click("text=All its alerts")
    expect(page.locator("#alert-record tbody tr")).to_have_count(1)
    expect(page.locator("#alert-record tbody")).to_contain_text("Acknowledged by admin")
    page.keyboard.press("Escape")

    page.click("#new-alert")
    expect(row(page, "Spare trolley: double press")).to_have_attribute("aria-expanded", "true")
    expect(page.locator("#alert-count")).to_have_text("3")
    (anchors := row(page, "12 anchors are offline")).click()
    fits(page, "#browse")
    page.get_by_role("button", name="Acknowledge", exact=True).click()
    wait_for(lambda: len(site.get("alerts?type=anchor&state=acknowledged")["alerts"]) == 12)
    expect(anchors).to_contain_text("Acknowledged")
    page.click("#open-assets")
    expect(page.locator("#assets tr", has_text="Forklift")).to_contain_text("Battery 7%")


def test_the_record_is_searched_and_paged_and_a_refused_site_file_shows(site, visit):
    site.say(*({"tag": "caller", "button": "press", "packet": packet} for packet in range(60)))
    wait_for(lambda: len(site.get("alerts?tag=caller")["alerts"]) == 60)
    page = visit(site.url)
    page.click("#tabs >> text=Alerts")
    page.click("#open-record")
    rows = page.locator("#alert-record tbody tr")
    expect(rows).to_have_count(50)
    with page.expect_response(lambda response: "search=" in response.url) as answer:
        page.get_by_label("Search", exact=True).fill("pressed CALLER")
    answer.value.finished()
    page.click("#alert-record >> text=Older")
    expect(rows).to_have_count(60)
    fits(page, "#alert-record .scroll")
    page.set_viewport_size(PHONE["viewport"])
    fits(page, "#alert-record .scroll")
    page.keyboard.press("Escape")

    text = site.site_file.read_text(encoding="utf-8")
    site.site_file.write_text(text.replace("for_s = 0", "four_s = 0"), encoding="utf-8")
    expect(page.locator("#notice")).to_contain_text("unknown key 'four_s'")
    fits(page, "#notice")
    site.site_file.write_text(text, encoding="utf-8")
    expect(page.locator("#notice")).not_to_contain_text("refused")
