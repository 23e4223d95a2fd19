"""Searching, the lists and the card, in Chromium."""

import re

from playwright.sync_api import expect

from tests.fusion_server.page.screen import (
    row,
    search,
    titles,
)
from tests.fusion_server.page.sites import LONG_NAME
from tests.live import wait_for

#: Keeps what is written on the canvases in `written`.
NOTE_LABELS = """
window.written = new Set();
const fillText = CanvasRenderingContext2D.prototype.fillText;
CanvasRenderingContext2D.prototype.fillText = function (text, ...place) {
  written.add(text);
  fillText.call(this, text, ...place);
};"""


def set_hidden(page, hidden):
    page.evaluate(
        """(value) => {
          Object.defineProperty(document, "hidden", { value, configurable: true });
          document.dispatchEvent(new Event("visibilitychange"));
        }""",
        hidden,
    )


def test_events_outlast_a_hidden_tab_and_a_reload(clinic, visit):
    page = visit(clinic.url)
    expect(page.locator("#status")).to_have_text("Live")
    page.click("#tabs >> text=Events")
    set_hidden(page, True)
    expect(page.locator("#status")).to_have_text("Connecting")
    with clinic.visited_by(walker=(2, 5, 1.2)):
        wait_for(lambda: clinic.get("events?tag=walker")["events"])
    set_hidden(page, False)
    expect(row(page, "walker")).to_contain_text(["Lost", "Entered Bay 1"])
    page.reload()
    page.click("#tabs >> text=Events")
    expect(row(page, "walker")).to_have_count(2)


def test_event_rows_stand_still_under_the_pointer(clinic, visit):
    page = visit(clinic.url)
    page.click("#tabs >> text=Events")
    titles(page).first.hover()
    before = titles(page).all_inner_texts()
    with clinic.visited_by(traceless=True, runner=(2, 5, 1.2)):
        expect(page.locator("#list-waiting span")).to_be_visible()
        assert titles(page).all_inner_texts() == before
        page.mouse.move(700, 400)
        expect(titles(page).first).to_have_text("runner")


def test_an_exact_name_or_id_comes_first_even_if_the_tag_is_gone(clinic, visit):
    with clinic.visited_by(tag1=(2, 5, 1.2)):
        wait_for(lambda: clinic.get("history?tag=tag1&zone=Bay%201")["positions"])
    page = visit(clinic.url)
    expect(row(page, "tag10")).to_be_visible()
    search(page, "tag1")
    expect(page.locator("#detail-name")).to_have_text("tag1")
    expect(titles(page)).to_have_text(["tag1", "tag10"])
    expect(page.locator("#detail-state")).to_have_text(
        re.compile(r"Not being heard, last seen \d+ s ago · Bay 1 · Ground")
    )
    expect(page.locator("#detail-facts")).to_contain_text(re.compile(r"Last seen.*\d\d:\d\d:\d\d"))
    search(page, "bed 2")
    expect(page.locator("#detail-name")).to_have_text("Bed 2")
    expect(titles(page)).to_have_text(["Bed 2", "A Bed 2 rail", "Bed 21"])


def test_a_tag_that_never_existed_gets_no_card(clinic, visit):
    page = visit(f"{clinic.url}/#tag=nobody")
    page.wait_for_url(f"{clinic.url}/")
    with page.expect_response("**/assets/tga10"):
        search(page, "tga10")
    expect(page.locator("#list-note")).to_have_text("No tag matches.")
    expect(page.locator(".row")).to_have_count(0)
    expect(page.locator("#detail")).to_be_hidden()


def test_a_zone_lists_its_own_tags_and_a_reload_keeps_the_choice(clinic, visit):
    page = visit(clinic.url)
    page.fill("#search", "Bay 1")
    expect(titles(page)).to_have_text(["Bed 21"])
    page.fill("#search", "bay")
    expect(titles(page)).to_have_text(["Bed 21", "tag10"])
    page.click("#tabs >> text=Zones")
    row(page, "Theatre").click()
    row(page, "rail").click()
    expect(page).to_have_url(f"{clinic.url}/#tag=b3&zone=Theatre&floor=First")
    page.reload()
    expect(titles(page)).to_have_text(["Bay 1", "Bay 10", "Theatre", "A Bed 2 rail"])
    expect(page.locator("#detail-name")).to_have_text("A Bed 2 rail")


def test_the_focus_passes_on_when_its_row_leaves(clinic, visit):
    page = visit(clinic.url)
    with clinic.visited_by(guest=(6, 5, 1.2)):
        row(page, "guest").focus()
    expect(row(page, "tag10")).to_be_focused()


def test_names_are_whole_and_keep_their_direction(clinic, visit):
    emoji, hebrew = "👩🏽", "מיטה 12 (א)"
    page = visit(clinic.url, NOTE_LABELS)
    with clinic.visited_by(traceless=True, long=(6, 5, 1.2), **{"x" + 20 * emoji: (6, 2, 1.2), hebrew: (2, 6, 1.2)}):
        row(page, LONG_NAME).click()
        for name in (page.locator("#detail-name"), titles(page).filter(has_text=LONG_NAME)):
            assert name.evaluate("(name) => name.scrollWidth <= name.clientWidth && name.clientHeight > 30")
        wait_for(lambda: LONG_NAME in " ".join(page.evaluate("[...written]")))
        row(page, emoji).click()
        lines = wait_for(lambda: [line.split(" · ")[0] for line in page.evaluate("[...written]") if "👩" in line])
        assert {line.replace(emoji, "") for line in lines} == {"x", ""}  # Several lines, and no half of an emoji.
        row(page, hebrew).click()
        wait_for(lambda: f"\u2068{hebrew}\u2069" in page.evaluate("[...written]"))


def test_a_deleted_tag_leaves_nothing_on_the_page(clinic, visit):
    page = visit(clinic.url)
    with clinic.visited_by(traceless=True, patient=(2, 5, 1.2)):
        row(page, "patient").click()
        page.click("#open-replay")
        page.click("#tabs >> text=Events")
        expect(row(page, "patient")).to_contain_text("Entered")
    expect(page.locator("#replay")).to_be_hidden()
    assert "patient" not in page.content() + page.url
    page.fill("#search", "patie")
    expect(page.locator("#list-note")).to_have_text("No tag matches.")
