import re

import pytest
from playwright.sync_api import expect

from tests.browser import CHROMIUM, chromium
from tests.fusion_server.page.drawing import WINDOW, Drawing, start_setup
from tests.fusion_server.page.sites import CLINIC, DEPOT, running
from tests.fusion_server.page.wing import SITE, Setup
from tests.live import Lab

expect.set_options(timeout=20_000)


@pytest.fixture(scope="module")
def depot(tmp_path_factory):
    with running(DEPOT, tmp_path_factory.mktemp("depot")) as site:
        yield site


@pytest.fixture(scope="module")
def clinic(tmp_path_factory):
    with running(CLINIC, tmp_path_factory.mktemp("clinic")) as site:
        yield site


@pytest.fixture(scope="module")
def browser():
    if not CHROMIUM:
        pytest.skip("Chromium is not installed (apt-get install chromium)")
    with chromium() as browser:
        yield browser


@pytest.fixture
def visit(browser):
    """Open pages, and fail on a script error, a breach of the page's policy or a request to another origin."""
    faults = []

    def visit(url, script=None, context=None, **options):
        """Pages of one `context` are tabs of one browser."""
        page = (context or browser.new_context(**{"viewport": {"width": 1000, "height": 700}, **options})).new_page()
        origin = re.match(r"http://[^/]+", url)[0]
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda message: "Content Security" in message.text and faults.append(message.text))
        page.on(
            "request",
            lambda request: request.url.removeprefix("blob:").startswith(origin) or faults.append(request.url),
        )
        if script:
            page.add_init_script(script)
        page.goto(url)
        return page

    yield visit
    for context in browser.contexts:
        context.close()
    assert not faults


@pytest.fixture(scope="module")
def running_setup(tmp_path_factory):
    lab = Lab(tmp_path_factory.mktemp("setup"))
    yield Setup(start_setup(lab), lab.folder / "site.toml")
    lab.close()


@pytest.fixture
def open_editor(running_setup, visit):
    running_setup.site_file.write_text(SITE)
    return lambda **options: Drawing(visit(running_setup.link, **WINDOW | options), running_setup.site_file)


@pytest.fixture
def editor(open_editor):
    return open_editor()
