from playwright.sync_api import expect

from crossfix.cli.options import scene_site_file
from crossfix.shared.site import load_site
from tests.fusion_server.page.drawing import WINDOW, Drawing, start_setup


def test_the_editor_forecasts_a_draft_and_proposes_anchors(lab, visit):
    site_file = lab.folder / "site.toml"
    site_file.write_text(scene_site_file("hospital").read_text())
    before = len(load_site(site_file).anchors)
    drawing = Drawing(visit(start_setup(lab, site_file), **WINDOW), site_file)
    drawing.page.get_by_text("Forecast", exact=True).click()
    whole = drawing.page.locator(".row", has_text="The whole site")
    expect(whole).to_contain_text("95% within")
    first = whole.text_content()
    drawing.press("Propose")
    expect(whole).not_to_have_text(first, timeout=60_000)
    assert whole.text_content() < first
    drawing.save()
    assert len(load_site(site_file).anchors) == before + 4
