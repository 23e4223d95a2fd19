import re

from playwright.sync_api import expect

from crossfix.cli.options import scene_site_file
from crossfix.shared.site import load_site
from tests.fusion_server.page.drawing import WINDOW, Drawing, start_setup
from tests.fusion_server.page.screen import row
from tests.fusion_server.page.sites import ADMIN_TOKEN
from tests.live import wait_for


def test_the_editor_forecasts_a_draft_and_proposes_anchors(lab, visit):
    site_file = lab.folder / "site.toml"
    site_file.write_text(scene_site_file("hospital").read_text())
    before = len(load_site(site_file).anchors)
    drawing = Drawing(visit(start_setup(lab, site_file), **WINDOW), site_file)
    drawing.page.get_by_text("Forecast", exact=True).click()
    whole = drawing.page.locator(".row", has_text="The whole site")
    expect(whole).to_contain_text("95% within")
    first = whole.text_content()
    held = []
    drawing.page.route("**/editor/forecast", lambda route: held.append(route), times=1)
    drawing.press("Propose")
    expect(drawing.page.get_by_text("Working it out…")).to_be_visible(timeout=60_000)
    wait_for(lambda: drawing.settle() or held)[0].continue_()
    expect(whole).not_to_have_text(first, timeout=60_000)
    assert whole.text_content() < first
    drawing.save()
    assert len(load_site(site_file).anchors) == before + 4


def test_a_save_that_would_stop_a_running_site_asks_first(depot, visit):
    drawing = Drawing(visit(f"{depot.url}/editor#admin={ADMIN_TOKEN}", **WINDOW), depot.site_file)
    before = depot.site_file.read_text()

    def refuse_save():
        drawing.press("Save")
        expect(drawing.page.locator("dialog")).to_contain_text(re.compile("Stop locating tags.*go from 3 to [01]"))
        drawing.press("Cancel")
        expect(drawing.page.locator("#message")).to_have_text("The site file is as it was.")
        assert depot.site_file.read_text() == before

    for name in ("Forecast", "Replace", "Propose"):
        drawing.press(name)
    refuse_save()
    drawing.press("Discard")
    expect(drawing.page.locator("#status")).to_have_text("Saved")
    drawing.press("List")
    for name in ("a0", "a1"):  # No radio has the new ids.
        row(drawing.page, name).click()
        drawing.fill("Id, as the receiver names itself", f"not-{name}")
    refuse_save()
    drawing.press("Save")
    drawing.press("Go ahead")
    expect(drawing.page.locator("#status")).to_have_text("Saved")
    assert "not-a1" in load_site(depot.site_file).anchor_ids
