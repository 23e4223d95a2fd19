"""A running server, over REST and MQTT, with a gateway to which it ships the site.

A request's figure is the processor time of the server and its children, less what the server uses while idle.
"""

import shutil
import statistics
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import httpx
import paho.mqtt.client as mqtt
import psutil

from benchmarks.large_site import inputs
from crossfix.ops.processes import Processes, free_port
from crossfix.shared.site import load_site

QUERIES = (
    "/site",
    "/anchors",
    "/zones",
    "/rollout",
    "/radios",
    "/tags",
    "/tags/tag7",
    "/tags?near=9,9&near_floor=F0&kind=pump&label=state=free&limit=3",
    "/assets",
    "/assets?search=thing 77",
    "/assets.csv",
    "/visits",
    "/visits?kind=pump&zone=F0.6",
    "/visits/export",
    "/heatmap",
    "/history?zone=F0.6",
    "/events?order=newest",
    "/alerts",
    "/editor/site",
)
#: A query is repeated for this long, since the clock of processor time ticks only every 10 ms.
REPEAT_S = 0.4


class Meter:
    """Times what a process does."""

    def __init__(self, pid: int) -> None:
        self._process, self.idle_share = psutil.Process(pid), 0.0

    def cost_s(self, work: Callable[[], object]) -> float:
        """Return the processor time that some work adds."""
        used_s, started_s = self.used_s(), time.monotonic()
        work()
        return max(self.used_s() - used_s - self.idle_share * (time.monotonic() - started_s), 0)

    def used_s(self) -> float:
        """Return the processor time so far."""
        return sum(self._process.cpu_times()[:4])

    def idle(self) -> str:
        """Measure the share of a core that the process uses by itself."""
        self.idle_share = 0.0
        self.idle_share = statistics.median(self.cost_s(lambda: time.sleep(2)) / 2 for _ in range(3))
        return f"{self.idle_share:.0%} of a core, {self.memory()}"

    def memory(self) -> str:
        """Say how much memory the process holds."""
        return f"{self._process.memory_info().rss >> 20} MB"


def measure(site_file: Path) -> Iterator[tuple[str, str]]:
    """Yield each row's name and figures."""
    site, folder, port, broker_port = load_site(site_file), site_file.parent, free_port(), free_port()
    history, broker = inputs.write_history(folder / "served.db", site), f"127.0.0.1:{broker_port}"
    (folder / "outputs.toml").write_text("[home_assistant]\n")
    (folder / "mosquitto.conf").write_text(f"listener {broker_port} 127.0.0.1\nallow_anonymous true\nlog_dest none\n")
    headers = {"Authorization": "Bearer for-the-benchmark"}
    client = httpx.Client(base_url=f"http://127.0.0.1:{port}/api/v1", headers=headers, timeout=600, trust_env=False)

    def ask(path: str, method: str = "GET", **body: Any) -> httpx.Response:
        response = client.request(method, path, **body)
        assert response.is_success, f"{path}: {response.text}"
        return response

    def await_rollout(other_than: str | None = None) -> None:
        while (now := ask("/rollout").json())["revision"] == other_than or any(
            anchor["state"] != "current" for anchor in now["anchors"]
        ):
            time.sleep(0.2)

    with Processes() as processes:
        mosquitto = shutil.which("mosquitto") or "/usr/sbin/mosquitto"
        processes.start_program("broker", [mosquitto, "-c", folder / "mosquitto.conf"])
        serve = ["serve", site_file, "--port", port, "--history", history, "--outputs", folder / "outputs.toml"]
        processes.start("server", [*serve, "--admin-token", "for-the-benchmark"], broker=broker)
        processes.await_port(port)
        server = Meter(processes.running["server"].pid)
        assert ask("/tags?limit=1").json()["total"] == len(site.tags)
        yield "The server starts", f"{server.used_s():.1f} s, {server.memory()}"
        ids = [f"--id={anchor}" for anchor in site.anchor_ids]
        processes.start("gateway", ["anchor", *ids, "--state", folder / "state"], broker=broker)
        gateway = Meter(processes.running["gateway"].pid)
        await_rollout()
        yield "A gateway of all anchors starts, with no site file", f"{gateway.used_s():.1f} s, {gateway.memory()}"
        yield "Home Assistant has every tag (elapsed)", f"{_await_devices_s(broker_port, len(site.tags)):.0f} s"
        yield "The server, idle", server.idle()
        yield "The gateway, idle", gateway.idle()

        sheet = inputs.asset_sheet(site)
        yield "`POST /assets.csv`", _ms(server.cost_s(lambda: ask("/assets.csv", "POST", content=sheet)))
        yield "`PATCH /assets/tag7`", _mean_ms(server, lambda: ask("/assets/tag7", "PATCH", json={"name": time.time()}))
        for query in QUERIES:
            yield f"`GET {query}`", _mean_ms(server, lambda query=query: ask(query))
        yield "`GET /metrics`", _mean_ms(server, lambda: ask(f"http://127.0.0.1:{port}/metrics"))
        yield from _edit(ask, server, gateway, await_rollout, folder)
        yield "`DELETE /tags/tag7/history`", _ms(server.cost_s(lambda: ask("/tags/tag7/history", "DELETE")))
        yield "Memory after all this: the server; the gateway", f"{server.memory()}; {gateway.memory()}"


def _edit(
    ask: Callable[..., httpx.Response],
    server: Meter,
    gateway: Meter,
    await_rollout: Callable[[str], None],
    folder: Path,
) -> Iterator[tuple[str, str]]:
    """Do what the editor's page does."""
    values = ask("/editor/site").json()["values"]
    lines_m = [wall["line_m"] for wall in values["walls"] if wall["floor"] == "F0"]
    floor = {"lines_m": lines_m, "box_m": [[0, 0], [inputs.WIDTH_M, inputs.DEPTH_M]], "door_m": 2}
    drawing = inputs.write_drawing(folder / "walls.dxf", len(values["floors"])).read_bytes()
    for path, body in {
        "/editor/check": {"json": {"values": values}},
        "/editor/rooms": {"json": floor},
        "/editor/walls": {"content": drawing, "params": {"choices": "{}"}},
        "/editor/forecast": {"json": {"values": values}},
        "/editor/proposal": {"json": {"values": values, "count": 2}},
    }.items():
        yield f"`POST {path}`", _ms(server.cost_s(lambda path=path, body=body: ask(path, "POST", **body)))

    for what, change in {
        "a zone's corner": lambda: values["zones"][0]["polygon_m"][0].__setitem__(0, 0.5),
        "a tag's name": lambda: values["tags"].update(tag9="Another name"),
        "an anchor's yaw": lambda: values["anchors"][0].update(yaw_deg=5),
    }.items():
        change()
        body = {"values": values, "base": ask("/editor/site").json()["version"]}
        revision, gateway_s = ask("/rollout").json()["revision"], gateway.used_s()
        started_s = time.monotonic()
        save_s = server.cost_s(lambda body=body: ask("/editor/site", "PUT", json=body))
        follow_s = server.cost_s(lambda revision=revision: await_rollout(revision))
        gateway_s = max(gateway.used_s() - gateway_s - gateway.idle_share * (time.monotonic() - started_s), 0)
        yield (
            f"Changing {what}: the save; the server follows; the gateway follows",
            f"{save_s:.1f}; {follow_s:.1f}; {gateway_s:.1f} s",
        )


def _await_devices_s(broker_port: int, count: int) -> float:
    """Listen as Home Assistant does, until so many trackers have been announced."""
    listener, topics, started_s = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2), set(), time.monotonic()
    listener.on_message = lambda _client, _data, message: topics.add(message.topic)
    listener.connect("127.0.0.1", broker_port)
    listener.subscribe("homeassistant/device_tracker/#")
    while len(topics) < count:
        listener.loop()
    listener.disconnect()
    return time.monotonic() - started_s


def _mean_ms(server: Meter, request: Callable[[], object]) -> str:
    request()
    costs_s, until_s = [], time.monotonic() + REPEAT_S
    while time.monotonic() < until_s:
        costs_s.append(server.cost_s(request))
    return _ms(statistics.mean(costs_s))


def _ms(time_s: float) -> str:
    return f"{time_s * 1e3:,.0f} ms"
