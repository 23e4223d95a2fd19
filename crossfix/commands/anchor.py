"""`crossfix anchor`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from crossfix.options import DEFAULT_BROKER, Broker, Model, RateHz, SceneName, Seed, SiteFile, Speed, Tags
from shared.errors import InputError, suggest

if TYPE_CHECKING:
    from anchor_node.sources.base import Source

SOURCES = ("report", "silabs", "ublox", "simulate", "replay")


def command(
    site_file: SiteFile,
    id: Annotated[str, typer.Option(help="The anchor's id in the site file.")],
    model: Model = None,
    broker: Broker = DEFAULT_BROKER,
    source: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="report (JSON on the report/<anchor> topic, the default), silabs, ublox, simulate or replay.",
        ),
    ] = None,
    source_broker: Annotated[
        str | None, typer.Option(metavar="URL", help="The broker of the silabs host app, if it is not --broker.")
    ] = None,
    input: Annotated[
        str | None, typer.Option(metavar="WHERE", help="For ublox: a serial device, udp://HOST:PORT or a log file.")
    ] = None,
    baud: Annotated[int, typer.Option(min=1200, max=4_000_000, help="The speed of the serial device.")] = 115_200,
    replay: Annotated[Path | None, typer.Option(metavar="RECORDING", help="What the replay source plays.")] = None,
    speed: Speed = 1.0,
    scene: SceneName = "walk",
    tags: Tags = 5,
    rate_hz: RateHz = None,
    seed: Seed = 0,
    scene_start_s: Annotated[float, typer.Option(help="The Unix time at which the simulated scene begins.")] = 0.0,
    truth: Annotated[bool, typer.Option(help="Send simulated or recorded ground truth to the map.")] = False,
) -> None:
    """Run one anchor."""
    from anchor_node.node import AnchorNode
    from anchor_node.submodels import open_submodels
    from shared.drops import Drops
    from shared.link import BrokerAddress
    from shared.node import NodeRunner, start_service
    from shared.site import load_site

    stop = start_service(id)
    site, address, drops = load_site(site_file), BrokerAddress.parse(broker), Drops()
    anchor = site.index_of(id)
    submodels = open_submodels(site, model, anchor, drops)

    def open_source(name: str) -> "Source":
        if (name == "replay") != (replay is not None):
            raise InputError("--source replay and --replay RECORDING go together")
        if replay is not None:
            from anchor_node.sources.replay import Replay

            return Replay(site, anchor, replay, speed)
        if name == "simulate":
            from anchor_node.sources.simulated import Simulated
            from simulator.scene import Scene

            return Simulated(Scene(site, scene, tags, rate_hz, seed), anchor, scene_start_s)
        if name in SOURCES:
            from anchor_node.sources.hardware import open_hardware

            return open_hardware(
                name, site, anchor, drops, broker=source_broker, input_name=input, baud=baud, speed=speed
            )
        raise InputError(f"unknown source {name!r}; {suggest(name, SOURCES)}")

    reports = open_source(source or ("replay" if replay else "report"))
    try:
        NodeRunner(AnchorNode(site, anchor, reports, submodels, drops, truth=truth), address).run(stop)
    finally:
        reports.close()
