"""The manual's nginx example in front of a real server, which it reaches from another address."""

import json
import re
import shutil
import ssl
from pathlib import Path

import httpx
import pytest

from crossfix.ops.deployment.authority import write_certificate
from tests.browser import CHROMIUM, chromium
from tests.helpers import plane_waves, report_messages
from tests.live import Lab, free_port, get_json, needs_mosquitto, wait_for

NGINX = shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin")
TOKEN = "a-token-for-reading"
pytestmark = [
    needs_mosquitto,
    pytest.mark.slow,
    pytest.mark.skipif(not NGINX, reason="nginx is not installed (apt-get install nginx)"),
]


@pytest.fixture(scope="module")
def proxied(tmp_path_factory, room, room_file):
    """A lab whose `url` is the example, and whose `bare_url` is a proxy that does not say which scheme it serves."""
    lab = Lab(tmp_path_factory.mktemp("proxy"))
    try:
        lab.mosquitto()
        server = lab.serve(room_file, "--token", TOKEN)
        lab.anchor(room_file, "a1", "--id", "a2", "--id", "a3", "--id", "a4", "--source", "report")
        write_certificate([], lab.folder / "crossfix.crt", lab.folder / "authority")
        example = re.search(
            r"```nginx\n(.*?)```", (Path(__file__).parents[3] / "docs/guides/deployment.md").read_text(), re.S
        )[1]
        example = example.replace("/etc/ssl", str(lab.folder)).replace(
            ":8000;", f":{server.port}; proxy_bind 127.0.0.2;"
        )
        ports = free_port(), free_port()
        blocks = example, re.sub(r"proxy_set_header X-Forwarded.*", "", example)
        servers = [
            block.replace("listen 443", f"listen 127.0.0.1:{port}") for block, port in zip(blocks, ports, strict=True)
        ]
        scratch = "".join(f"{kind}_temp_path {kind};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
        main = "daemon off; master_process off; pid nginx.pid; events {}"
        (lab.folder / "nginx.conf").write_text(f"{main} http {{ access_log off; {scratch} {''.join(servers)} }}")
        lab.spawn("nginx", [NGINX, "-p", lab.folder, "-c", "nginx.conf", "-e", "stderr"])
        lab.url, lab.bare_url = (f"https://127.0.0.1:{port}" for port in ports)
        wait_for(lambda: {a["state"] for a in get_json(f"{server.url}/api/v1/anchors", TOKEN)["anchors"]} == {"silent"})
        lab.server_url, feeder = server.url, lab.client()

        def send(tag):
            for name, rows in report_messages(room, plane_waves(room, [[4, 2, 1.2]] * 3, tag=tag)):
                feeder.publish(f"crossfix/room/report/{name}", rows)

        lab.send = send
        yield lab
    finally:
        lab.close()


def test_the_cookie_is_secure_and_the_stream_is_not_held_back(proxied):
    bearer = {"Authorization": f"Bearer {TOKEN}"}
    assert "Secure" not in httpx.post(f"{proxied.server_url}/api/v1/session", headers=bearer).headers["set-cookie"]
    verify = ssl.create_default_context(cafile=proxied.folder / "crossfix.crt")
    with httpx.Client(base_url=f"{proxied.url}/api/v1", verify=verify, timeout=30) as client:
        assert "Secure" in client.post("/session", headers=bearer).headers["set-cookie"]
        assert client.get("/tags/").headers.get("location", "https:").startswith("https:")
        with client.stream("GET", "/stream") as stream:
            lines = stream.iter_lines()
            assert next(lines) == "retry: 1000"
            proxied.send("cart")
            position = json.loads(next(line for line in lines if line.startswith("data: ["))[6:])[0]
    assert (position["tag"], position["x_m"]) == ("cart", pytest.approx(4, abs=0.2))


@pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed (apt-get install chromium)")
def test_the_map_signs_in_and_follows_a_tag_even_through_a_bare_proxy(proxied):
    with chromium() as browser:
        context = browser.new_context(ignore_https_errors=True)
        page = context.new_page()
        page.goto(proxied.bare_url)
        page.fill("input[type=password]", TOKEN)
        with page.expect_response(lambda response: "/stream" in response.url and response.ok):
            page.keyboard.press("Enter")
        proxied.send("trolley")
        page.get_by_text("trolley").first.wait_for()
        assert [cookie["secure"] for cookie in context.cookies()] == [True]
