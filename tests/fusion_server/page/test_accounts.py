"""Signing in, users and the audit, in Chromium."""

import csv

import httpx
import pytest
from playwright.sync_api import expect

from tests.fusion_server.accounts import glewlwyd
from tests.fusion_server.page.screen import PHONE, row, search, titles
from tests.fusion_server.page.sites import ADMIN_TOKEN, DEPOT, ZONE, running
from tests.helpers import run_crossfix
from tests.live import free_port, get_json, wait_for

RULES = f'alerts = [{{ name = "Keep clear", when = "enters", zone = "{ZONE}" }}]\n'
STANDING = {"t1": (107, -18, 1.2), "badge": (102, -16, 1.2)}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    setting = DEPOT._replace(toml=RULES + DEPOT.toml, standing=STANDING)
    with running(setting, tmp_path_factory.mktemp("accounts")) as site:
        headers = {"Authorization": f"Bearer {ADMIN_TOKEN}"}
        with httpx.Client(base_url=site.url + "/api/v1", headers=headers, trust_env=False) as site.api:
            site.api.patch("/assets/t1", json={"kind": "Forklift"})
            site.api.patch("/assets/badge", json={"name": "Dr Quill", "kind": "person"})
            yield site


def sign_in(page, name, password):
    page.fill("#user-name", name)
    page.fill("#password", password)
    page.keyboard.press("Enter")


def press(page, text):
    page.get_by_role("button", name=text, exact=True).click()


def add_user(page, name, role, kind=None):
    """Fill the form in, and return the password. With a kind, the user gets no history either."""
    press(page, "New user")
    page.fill("#user input", name)
    page.select_option("#user select", role)
    if kind:
        page.get_by_label("Sees history").uncheck()
        page.get_by_label("Sees only some kinds").check()
        page.get_by_label(kind, exact=True).check()
    press(page, "Add")
    password = page.inner_text("#secret code")
    press(page, "Done")
    return password


def test_an_admin_adds_a_nurse_who_finds_only_forklifts_and_all_of_it_is_audited(site, visit):
    admin = visit(site.url)
    expect(admin.locator("#status")).to_have_text("Live")
    admin.on("dialog", lambda question: question.accept())
    press(admin, "Account")
    press(admin, "Users and keys")
    admin.fill("#admin input", ADMIN_TOKEN)
    admin.keyboard.press("Enter")
    own = add_user(admin, "Ada <b>", "admin")
    sign_in(admin, "ada <b>", "a guess")  # The first user has closed the server.
    expect(admin.locator("#sign-in-problem")).to_have_text("The name or the password is wrong.")
    with admin.expect_navigation():
        sign_in(admin, "ada <b>", own)
    expect(titles(admin)).to_have_count(2)
    press(admin, "Account")
    press(admin, "Users and keys")
    password = add_user(admin, "nurse", "operator", "Forklift")
    expect(admin.locator("#users tr", has_text="nurse")).to_contain_text("Only Forklift, live only")

    nurse = visit(site.url, **PHONE)
    sign_in(nurse, "nurse", password)
    expect(titles(nurse)).to_have_text(["Forklift <i>7</i>"])
    nurse.click("#tabs >> text=Alerts")
    row(nurse, "entered").click()
    row(nurse, "Acknowledge").click()
    expect(row(nurse, "entered")).to_contain_text("Acknowledged")
    nurse.click("#tabs >> text=Tags")
    search(nurse, "fork")
    expect(nurse.locator("#edit-asset")).to_be_visible()
    for name in ("open-replay", "open-timeline", "open-visits", "open-heat", "open-editor"):
        expect(nurse.locator(f"#{name}")).to_be_hidden()
    assert "Quill" not in nurse.content()
    press(nurse, "Account")
    expect(nurse.locator("#account .button")).to_have_text(["Change password", "Sign out"])
    press(nurse, "Change password")
    for field, text in zip(
        nurse.locator("#own-password input").all(), [password, *["battery staple"] * 2], strict=True
    ):
        field.fill(text)
    press(nurse, "Change")
    expect(nurse.locator("#own-password .outcome")).to_have_text("Your password is changed.")

    press(admin, "nurse")
    admin.select_option("#user select", "viewer")
    with nurse.expect_navigation():
        press(admin, "Save")
    search(nurse, "fork")
    expect(nurse.locator("#follow")).to_be_visible()
    expect(nurse.locator("#edit-asset")).to_be_hidden()
    press(admin, "nurse")
    press(admin, "Remove")
    expect(nurse.locator("#sign-in")).to_be_visible()

    admin.keyboard.press("Escape")
    press(admin, "Account")
    press(admin, "Audit")
    admin.fill("#audit input[type=search]", "nurse forklift")
    admin.select_option("#audit select", "acknowledged")
    expect(admin.locator("#audit tbody tr")).to_have_count(1)
    expect(admin.locator("#audit tbody tr")).to_contain_text("Forklift <i>7</i>")
    with admin.expect_download() as download:
        press(admin, "Download")
    rows = csv.DictReader(download.value.path().read_text("utf-8-sig").splitlines())
    assert [(each["who"], each["tag"]) for each in rows] == [("nurse", "t1")]
    admin.keyboard.press("Escape")
    press(admin, "Account")
    press(admin, "Sign out")
    expect(admin.locator("#sign-in")).to_be_visible()
    assert (admin.context.cookies(), "Quill" in admin.content()) == ([], False)


def test_an_installer_signs_in_to_the_editor_and_needs_no_token(site, visit):
    added = run_crossfix("users", "add", "fitter", "--role", "installer", input="", cwd=site.lab.folder)
    page = visit(site.url + "/editor")
    sign_in(page, "fitter", added.stdout.split()[-1])
    expect(page.locator("#site-name")).to_have_text("depot")
    expect(page.locator("#tools button").first).to_be_visible()


def test_single_sign_on_leads_to_another_site_and_back(lab, browser):
    url = f"http://localhost:{(port := free_port())}"
    with glewlwyd.running(lab.folder, url + "/sign-on/callback") as provider, browser.new_context(**PHONE) as context:
        settings = {"issuer": provider.issuer, "url": url, "scope": "openid", "label": "Ward login", **glewlwyd.CLIENT}
        text = "".join(f'{key} = "{value}"\n' for key, value in settings.items())
        (lab.folder / "sign-on.toml").write_text(text + '[[groups]]\nname = "Nurses"\nrole = "viewer"\n')
        server = lab.serve(DEPOT.write(lab.folder), "--sign-on", lab.folder / "sign-on.toml", port=port)
        wait_for(lambda: get_json(server.url + "/healthz"))
        page = context.new_page()
        page.goto(url)
        for groups, outcome in ((["Choir"], "#sign-in-problem >> text=in no group"), (["Nurses"], "h1 >> text=depot")):
            provider.describe("ana", email="ana@ward.example", groups=groups)
            with page.expect_response("**/login.html?*") as asked:
                page.get_by_role("link", name="Ward login").click()
            # The provider's own pages are in another package, so a link on its site stands in for its form.
            back, page = provider.authorize("ana", asked.value.request.redirected_from.url), context.new_page()
            link = f'<a href="{back}">Continue</a>'
            page.route(provider.url, lambda route, _, link=link: route.fulfill(content_type="text/html", body=link))
            page.goto(provider.url)
            page.click("a")
            expect(page.locator(outcome)).to_be_visible()
        press(page, "Account")
        expect(page.locator("#account h2")).to_have_text("ana@ward.example")
