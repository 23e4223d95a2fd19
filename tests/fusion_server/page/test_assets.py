"""Assets, the nearest tags, visits and the heat map on the page."""

import math
import re

import numpy as np
import pytest
from playwright.sync_api import expect

from crossfix.fusion_server.assets.ledger import Asset
from crossfix.fusion_server.assets.search import AssetSearch
from tests.fusion_server.page.screen import FRESH, PHONE, pixels, pixels_per_m, row, search, titles
from tests.fusion_server.page.sites import ADMIN_TOKEN
from tests.live import wait_for

MARKUP = "<img src=x> pump"


def give_admin_token(page):
    page.fill("#admin input", ADMIN_TOKEN)
    page.keyboard.press("Enter")


def test_an_edit_reaches_the_server_and_every_open_page(clinic, visit):
    page, other = visit(clinic.url), visit(clinic.url)
    search(page, "tag10")
    page.click("#edit-asset")
    page.fill("#asset-name", MARKUP)
    page.fill("#asset-kind", "pump")
    page.click("#add-label")
    page.keyboard.type("State")
    page.keyboard.press("Tab")
    page.keyboard.type("free/clean\n")
    give_admin_token(page)
    expect(page.locator("#detail-name")).to_have_text(MARKUP)
    expect(page.locator("#detail-labels .chip")).to_have_text(["pump", "state: free/clean"])
    assert clinic.get("tags/tag10")["labels"] == {"state": "free/clean"}
    other.fill("#search", "free/clean pump")
    expect(titles(other)).to_have_text([MARKUP])

    page.click("#edit-asset")
    page.get_by_label("Label", exact=True).fill("name")
    page.click("#asset .primary")
    expect(page.locator("#asset-outcome")).to_contain_text("cannot be a label's key")
    page.click("#remove-asset")
    expect(page.locator("#detail-name")).to_have_text("tag10")
    expect(other.locator("#list-note")).to_have_text("No tag matches.")


def test_a_spreadsheet_is_imported_whole_or_not_at_all(clinic, visit):
    page = visit(clinic.url, **PHONE)
    page.wait_for_selector(".row")
    page.click("#open-assets")

    def choose(text):
        page.set_input_files("#assets-file", {"name": "ours.csv", "mimeType": "text/csv", "buffer": text.encode()})

    choose("tag;name;ward\nspare;Spare cot;3\n;Nameless;4\n")
    give_admin_token(page)
    expect(page.locator("#assets-outcome")).to_contain_text("Nothing was imported. ours.csv, line 3")
    choose("tag;name;ward\nspare;Spare cot;3\n")
    expect(page.locator("#assets-outcome")).to_have_text("ours.csv lists 1, and changed 1. Labels: ward.")
    page.fill("#assets-search", "ward=3")
    expect(page.locator("#assets-rows tr")).to_have_text([re.compile("Spare cot.*Not seen")])
    with page.expect_download() as download:
        page.get_by_text("Export CSV").click()
    assert '"spare","Spare cot",,"3"' in download.value.path().read_text(encoding="utf-8")


def test_the_nearest_tags_are_listed_as_the_server_has_them(clinic, visit):
    page = visit(clinic.url)
    search(page, "tag10")
    page.click("#near-tag")
    expect(page.locator("#near-note")).to_have_text("Nearest to tag10")
    nearest = clinic.get("tags?near_tag=tag10")["tags"]
    assert [tag["tag"] for tag in nearest] == ["b21", "b3"]  # b3 is closer, but on another floor.
    expect(titles(page)).to_have_text([tag["name"] for tag in nearest])
    away_m = [tag["walk_m"] or tag["distance_m"] for tag in nearest]
    expect(page.locator(".row > :last-child")).to_have_text([f"{each_m:.1f} m away" for each_m in away_m])

    page.click("#near")
    page.click("#near")
    dots = wait_for(lambda: len(found := pixels(page, FRESH)) and found.tolist())
    x, y = min(dots)
    page.mouse.click(x + pixels_per_m(page), y)
    expect(titles(page)).to_have_text(["Bed 21", "tag10", "A Bed 2 rail"])
    expect(row(page, "Bed 21")).to_contain_text(re.compile(r"(0\.9|1\.0) m away"))


def test_a_tags_timeline_leads_to_the_zones_and_the_sites_visits(clinic, visit):
    page = visit(clinic.url)
    with clinic.visited_by(walker=(2, 5, 1.2)):
        clinic.move("walker", (10, 6, 1.2))
        wait_for(lambda: clinic.get("visits?tag=walker&zone=Bay%2010")["visits"])
    search(page, "walker")
    page.click("#open-timeline")
    page.select_option("#visits-days", "7")  # The test may run at midnight.
    expect(page.locator("#visits-rows td:nth-child(2)")).to_have_text(["Bay 1", "Bay 10"])
    page.locator(".lane").get_by_text("Bay 1", exact=True).click()
    expect(page.locator(".lane .link")).to_have_text(["Bed 21", "walker"])
    page.click("#visits-all")
    expect(page.locator(".chart h3")).to_have_text(["Time by zone", "Time by tag"])
    page.click("#visits-earlier")
    expect(page.locator("#visits-note")).to_have_text("No visits in this time.")
    page.keyboard.press("Escape")
    expect(page.locator("#detail-name")).to_have_text("walker")


def test_the_heat_map_lies_where_the_tag_has_stood_and_on_its_floor_alone(clinic, visit):
    page = visit(clinic.url)
    search(page, "Bed 21")
    page.click("#open-heat")
    expect(page.locator("#heat-key")).to_contain_text("in a 0.25 m square")
    page.evaluate("document.documentElement.style.setProperty('--heat-high', '#00ff00')")
    page.emulate_media(color_scheme="dark")  # The map reads its colours again, and no other is this green.

    def heat():
        read = """() => {
          const canvas = document.getElementById("site-layer"), found = [];
          const { data, width } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
          for (let i = 0; i < data.length; i += 4) {
            if (data[i + 1] > data[i] + data[i + 2] + 40) found.push(i / 4 % width);
          }
          return found;
        }"""
        return page.evaluate(read)

    middle_x = page.locator("#map").bounding_box()["width"] / 2  # That is x = 6 m, and the tag stands at x = 2 m.
    assert (np.mean(wait_for(heat)) - middle_x) / pixels_per_m(page) == pytest.approx(-4, abs=0.4)
    page.keyboard.press("PageUp")
    wait_for(lambda: not heat())


def test_a_new_asset_overwrites_none_and_a_removal_can_be_undone(clinic, visit):
    page = visit(clinic.url)
    page.wait_for_selector(".row")
    page.click("#open-assets")

    def enter(name):
        page.click("#new-asset")
        for key, text in {"tag": "cot", "name": name, "kind": "bed"}.items():
            page.fill(f"#asset-{key}", text)
        page.click("#add-label")
        page.get_by_label("Label", exact=True).fill("owner")
        page.get_by_label("Value", exact=True).fill(f"Ward of {name}")
        page.keyboard.press("Enter")

    enter("First cot")
    give_admin_token(page)
    expect(page.locator("#asset")).to_be_hidden()
    entered = clinic.get("assets/cot")
    enter("Second cot")
    expect(page.locator("#asset-outcome")).to_have_text("The id cot is in use by “First cot”. Nothing was changed.")
    page.keyboard.press("Escape")
    assert clinic.get("assets/cot") == entered

    page.get_by_role("button", name="First cot").click()
    page.click("#remove-asset")
    expect(page.locator("#assets-rows")).not_to_contain_text("First cot")
    page.get_by_role("button", name="Undo").click()
    expect(page.locator("#assets-rows")).to_contain_text("First cot")
    assert clinic.get("assets/cot") == entered


def test_a_tag_that_is_lost_is_shown_where_it_was_last_seen(clinic, visit):
    table, near = visit(clinic.url), visit(clinic.url)
    with clinic.visited_by(trolley=(10, 6, 1.2)):
        expect(row(table, "trolley")).to_be_visible()
        table.click("#open-assets")
        seen = table.locator("#assets-rows tr", has_text="trolley").locator("td").last
        expect(seen).to_have_text("Now · Bay 10 · Ground")
        search(near, "tag10")
        near.click("#near-tag")
        near.fill("#search", "trolley")
    expect(seen).to_have_text(re.compile(r"\d+ s ago · Bay 10 · Ground"))
    places = clinic.get("assets/trolley")["last_seen"], clinic.get("tags/tag10")
    away_m = math.dist(*((place["x_m"], place["y_m"]) for place in places))
    expect(near.locator(".row")).to_have_text([re.compile(f"trolley.*Last seen.*was {away_m:.1f} m away")])


def test_the_nearest_tags_stay_in_order_under_a_pointer_that_rests(clinic, visit):
    page = visit(clinic.url)
    search(page, "tag10")
    page.click("#near-tag")
    row(page, "Bed 21").hover()
    with clinic.visited_by(traceless=True, porter=(10, 6, 1.2)):
        expect(titles(page)).to_have_text(["porter", "Bed 21", "A Bed 2 rail"])


def test_a_tag_is_given_away_and_replaced_apart_from_corrections(clinic, visit):
    page = visit(clinic.url, **PHONE)

    def step(button, **fields):
        page.click("#edit-asset")
        if button:
            page.get_by_role("button", name=button).click()
        for key, text in fields.items():
            page.fill(f"#asset-{key}", text)
        page.click("#asset .primary")

    def timeline():
        expect(page.locator("#asset")).to_be_hidden()
        page.click("#open-timeline")
        page.select_option("#visits-days", "7")  # The test may run at midnight.
        return page.locator("#visits-rows td:nth-child(-n + 2)")

    with clinic.visited_by(traceless=True, band=(2, 5, 1.2)):
        search(page, "band")
        step(None, name="Ann", kind="patient")
        give_admin_token(page)
        expect(page.locator("#detail-name")).to_have_text("Ann")
        clinic.move("band", (10, 6, 1.2))
        wait_for(lambda: clinic.get("visits?tag=band&zone=Bay%2010")["visits"])
        step("Give this tag to something else", name="Bob")
        expect(timeline()).to_have_text(["Bob", "Bay 10"])
        page.keyboard.press("Escape")
        page.get_by_role("button", name="Undo").click()
        expect(page.locator("#detail-name")).to_have_text("Ann")
        expect(timeline()).to_have_text(["Ann", "Bay 1", "Ann", "Bay 10"])
        assert page.locator(".unbroken").evaluate_all("(all) => all.every((each) => each.getClientRects().length < 2)")
        page.keyboard.press("Escape")

        step("Replace its tag", tag="BAND")
        expect(page.locator("#detail-name")).to_have_text("band")
        page.click("#open-assets")
        expect(page.locator("#assets-rows .similar")).to_have_text("Differs only in case or colons from band")
        page.get_by_role("button", name="Ann", exact=True).click()
        page.get_by_role("button", name="Take its tag off").click()
        page.select_option("#assets-which", "untagged")
        page.get_by_role("button", name="Ann", exact=True).click()
        page.get_by_role("button", name="Delete with its history").click()
        page.get_by_role("button", name="Delete for good").click()
        expect(page.locator("#assets-note")).to_have_text("Every asset has a tag.")
        assert clinic.get("visits?tag=band&zone=Bay%201")["visits"] == []


def test_reports_have_a_chart_a_table_and_a_download(clinic, visit):
    page = visit(clinic.url, **PHONE)
    page.wait_for_selector(".row")
    page.click("#open-reports")
    expect(page.locator("#reports .columns i")).to_have_count(30)
    bed = page.locator("#reports-rows tr", has_text="Bed 21")
    expect(bed).to_contain_text("100%")
    page.click("#reports-idle summary")
    page.get_by_label("Bay 1", exact=True).check()
    expect(bed).to_contain_text(re.compile(r"–0%"))  # noqa: RUF001
    page.get_by_role("button", name="Distance").click()
    expect(bed).to_contain_text("0 m")
    page.get_by_role("button", name="Use of rooms").click()
    page.locator("#reports-rows").get_by_text("Theatre").click()
    expect(page.locator("#reports-rows tr")).to_have_count(1)
    with page.expect_download() as download:
        page.click("#export-report")
    assert download.value.suggested_filename.startswith("clinic_use-by-room_Theatre_20")
    assert download.value.path().read_text(encoding="utf-8").count("Theatre") == 30


def test_the_heat_map_takes_any_period_and_keeps_its_kind(clinic, visit):
    clinic.describe("b3", kind="rail")
    page = visit(clinic.url)
    page.click("#open-heat")
    page.select_option("#heat-of", "rail")
    row(page, "Bed 21").click()
    expect(page.locator("#heat-of")).to_have_text("Bed 21")
    page.click("#deselect")
    expect(page.locator("#heat-of")).to_have_value("rail")
    page.select_option("#heat-span", "")
    expect(page.locator("#heat-key")).to_be_visible()
    page.fill("#heat-start", "2020-01-01T00:00")
    page.fill("#heat-end", "2020-01-02T00:00")
    expect(page.locator("#heat-note")).to_have_text("Nothing was seen in this time")


SOUGHT = {
    "p1": Asset("Infusion pump 7", "pump", {"state": "free"}),
    "p2": Asset("Infusion pump 1", "pump", {"state": "busy"}),
    "p3": Asset("Spritzenpumpe Süd", "Pumpe", {"state": "freezing"}),
    "b": Asset(None, "battery"),
}
ROOMS = {"p1": ["Emergency", "Ground"], "p2": ["Bay 10", "Ground"], "p3": ["Bay 1", "First"], "b": ["Emergency"]}
SEARCHES = {
    "free infusion pump": "p1",
    "pump infusion, FREE": "p1",
    "pumps emergency": "p1",
    "the pumps in emerg": "p1",
    "batteries": "b",
    "pumpen sud": "p3",
    "bay 1": "p3",
    "bay pump": "p2 p3",
    "7 pump ground": "p1",
    "state=busy": "p2",
    "fusion pu": "p1 p2",
    "free bed": "",
}


def test_the_page_and_the_server_take_words_in_any_order_plurals_and_rooms(clinic, visit):
    script = """async ([texts, assets, rooms]) => {
      const { Search } = await import("./static/search.js");
      const ids = Object.keys(assets);
      const found = (search) => ids.filter((id) => search.matches(id, assets[id], { zones: rooms[id] }));
      return texts.map((text) => found(new Search(text)).join(" "));
    }"""
    assets = {id: asset._asdict() | {"labels": dict(asset.labels)} for id, asset in SOUGHT.items()}
    assert visit(clinic.url).evaluate(script, [list(SEARCHES), assets, ROOMS]) == list(SEARCHES.values())
    for text, expected in SEARCHES.items():
        assert (
            " ".join(id for id, asset in SOUGHT.items() if AssetSearch(text).matches(id, asset, ROOMS[id])) == expected
        )
    assert [tag["tag"] for tag in clinic.get("tags?search=theatre+beds")["tags"]] == ["b3"]


def test_on_a_phone_every_floor_and_the_outside_are_within_reach(clinic, visit):
    page = visit(clinic.url, **PHONE)
    page.wait_for_selector(".row")
    reached = """() => {
      const floors = document.getElementById("floors");
      for (const name of ["Second floor", "Third floor"]) {
        floors.prepend(floors.firstChild.cloneNode(true));
        floors.querySelector("bdi").textContent = name;
      }
      document.getElementById("outside").hidden = false;
      return [...document.querySelectorAll(".place")].map((place) => {
        const { left, right, top, height } = place.getBoundingClientRect();
        return [left + 4, right - 4].every((x) => place.contains(document.elementFromPoint(x, top + height / 2)));
      });
    }"""
    assert page.evaluate(reached) == [True] * 5
