"""A whole site on one machine."""

import tempfile
import time
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import typer

from crossfix.fusion_server.api.access import editor_link, new_token
from crossfix.locating.engines import choose_engine
from crossfix.ops.demo_telemetry import HospitalTelemetry
from crossfix.ops.processes import Processes, anchor_groups, as_options, free_port, http_port
from crossfix.shared.bundles.bundle import load_bundle
from crossfix.shared.errors import InputError
from crossfix.shared.site import Site
from crossfix.shared.site.watch import SiteWatch
from crossfix.shared.transport.address import BrokerAddress
from crossfix.shared.transport.node import reload_on_hangup, start_service
from crossfix.shared.transport.task import TaskRunner
from crossfix.shared.transport.topics import Topics

#: How far into a scene the demo joins it. After seven minutes the cabin is two thirds full and its aisle is busy.
HEAD_START_S: dict[object, float] = {"cabin": 420.0}


@dataclass(frozen=True)
class Demo:
    """What to run. `source` holds the options of `crossfix anchor` that choose the reports."""

    site_file: Path
    model: Path | None
    engine: str | None
    source: dict[str, object]
    port: int | None
    broker_port: int
    broker: str | None


def run_demo(demo: Demo) -> None:
    """Run until Ctrl-C or SIGTERM. The history lives in a temporary folder."""
    stop = start_service("demo")

    def check(site: Site) -> None:
        if model := choose_engine(site, demo.model, demo.engine)[1]:
            load_bundle(model, site)  # One message now, and not one from each process.

    watch = SiteWatch(demo.site_file, demo.model, check)
    site, _ = watch.first
    port, broker_port = http_port(demo.port), free_port(demo.broker_port, "--broker-port")
    broker = demo.broker or f"mqtt://127.0.0.1:{broker_port}"
    address = BrokerAddress.parse(broker)
    with (
        tempfile.TemporaryDirectory(prefix="crossfix-") as folder,
        Processes() as processes,
        watch,
        ExitStack() as stack,
    ):
        if demo.broker is None:
            processes.start("broker", [broker_port], "crossfix.ops.embedded_broker")
        admin_token = new_token()
        files = {"history": Path(folder, "history.db"), "admin-token-file": Path(folder, "admin-token")}
        files["admin-token-file"].write_text(admin_token)
        serve = as_options({"model": demo.model, "engine": demo.engine, "port": port, **files})
        processes.start("server", ["serve", demo.site_file, *serve], broker=broker)
        if demo.broker is None:
            processes.await_port(broker_port)
        start_s = time.time() - HEAD_START_S.get(demo.source.get("scene"), 0)
        anchor = as_options({"model": demo.model, "engine": demo.engine, "scene-start-s": start_s, **demo.source})
        started: set[str] = set()

        def start_anchors(site: Site) -> None:
            for name, ids in anchor_groups([name for name in site.anchor_ids if name not in started]).items():
                unique = f"{name} of revision {site.revision}" if name in processes.running else name
                processes.start(unique, ["anchor", demo.site_file, *ids, *anchor, "--truth"], broker=broker)
            started.update(site.anchor_ids)

        start_anchors(site)
        reload_on_hangup(processes.hang_up, stop)
        processes.await_port(port)
        if demo.source.get("scene") == "hospital":
            tags = HospitalTelemetry(Topics(site.name), time.monotonic())
            stack.enter_context(TaskRunner(tags, address, stop, logged=False))
        url = f"http://127.0.0.1:{port}"
        typer.echo(
            f"Crossfix is running site {site.name!r} with {len(site.anchors)} anchors. Ctrl-C stops it.\n\n"
            f"  Map:        {url}\n"
            f"  Editor:     {editor_link(port, admin_token)}\n"
            f"  Positions:  curl {url}/api/v1/tags\n"
            f"  API:        {url}/docs\n"
            f"  MQTT:       {address}  topic {Topics(site.name).positions}\n"
            f"  Admin:      {admin_token}  (the token that the map asks for before a change)\n"
        )
        while not stop.wait(0.2):
            _check(processes)
            if prepared := watch.take():  # The processes follow the file themselves, but new anchors need one.
                start_anchors(prepared[0])


def _check(processes: Processes) -> None:
    """Go on without an anchor that was stopped, as a real site would, but not after a process has failed."""
    for name, status in processes.ended().items():
        if status > 0 or not name.startswith("anchor"):
            raise InputError(f"the demo's {name} ended with status {status}; any message of its own is above")
        typer.echo(f"The {name} has stopped. The others go on.", err=True)
