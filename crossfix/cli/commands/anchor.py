"""`crossfix anchor`."""

import sys
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from crossfix.cli.options import (
    DEFAULT_BROKER,
    Broker,
    EngineName,
    Model,
    RateHz,
    SceneName,
    Seed,
    Speed,
    Tags,
)
from crossfix.shared.errors import InputError, suggest

if TYPE_CHECKING:
    from crossfix.anchor_node.sources.base import Source
    from crossfix.locating.engine import NeuralEngine
    from crossfix.shared.site import Site
    from crossfix.shared.transport.drops import Drops
    from crossfix.simulator.scene import Scene

SOURCES = ("report", "silabs", "ublox", "bluetooth", "simulate", "replay", "load")
MAX_ANCHORS = 400


def command(
    site_file: Annotated[
        Path | None, typer.Argument(metavar="SITE", help="The site file. Without one, the server ships the site.")
    ] = None,
    id: Annotated[
        list[str] | None,
        typer.Option(help="The anchor's id; by default its login's, or its host's name. Repeat it to host several."),
    ] = None,
    model: Model = None,
    engine: EngineName = None,
    broker: Broker = DEFAULT_BROKER,
    site_name: Annotated[
        str | None, typer.Option(metavar="NAME", help="Which site to be shipped, if the broker has several.")
    ] = None,
    state: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Where to keep what is shipped: ~/.local/state/crossfix.")
    ] = None,
    source: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="report (JSON on the report/<anchor> topic, the default), silabs, ublox, bluetooth (this "
            "machine's adapter), simulate, replay, or load (a recording shared among --tags, for benchmarks).",
        ),
    ] = None,
    source_broker: Annotated[
        str | None, typer.Option(metavar="URL", help="The broker of the silabs host app, if it is not --broker.")
    ] = None,
    input: Annotated[
        str | None,
        typer.Option(
            metavar="WHERE",
            help="For ublox: a serial device, udp://HOST:PORT or a log file, which all --id share. "
            "For bluetooth: an adapter, such as hci1.",
        ),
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
    health_file: Annotated[Path | None, typer.Option(metavar="FILE", help="Touch this while connected.")] = None,
) -> None:
    """Run an anchor, or several in one process."""
    from crossfix.anchor_node.node import AnchorNode
    from crossfix.anchor_node.shipped.start import first_revision, open_receiver, own_id
    from crossfix.anchor_node.sources.hardware import Hardware
    from crossfix.anchor_node.submodels import open_distributed
    from crossfix.locating.engines import choose_engine
    from crossfix.shared.site.watch import SiteWatch
    from crossfix.shared.transport.address import BrokerAddress
    from crossfix.shared.transport.node import (
        ANCHOR_PACE,
        NodeRunner,
        RevisionSource,
        reload_on_hangup,
        run_nodes,
        start_service,
    )
    from crossfix.shared.transport.task import TaskRunner
    from crossfix.shared.transport.topics import check_anchor_id, login_name

    if not id and "{anchor}" in broker:
        raise InputError("{anchor} in --broker stands for the login of each --id: give at least one")
    ids = list(dict.fromkeys(id or [own_id(BrokerAddress.parse(broker))]))
    addresses = [BrokerAddress.parse(broker.replace("{anchor}", login_name(each))) for each in ids]
    stop = start_service(ids[0] if len(ids) == 1 else "gateway")
    if site_file is None and (model or engine):
        raise InputError("with no site file an anchor runs the server's model: give --model or --engine to the server")
    name = source or ("replay" if replay else "report")
    if name not in SOURCES:
        raise InputError(f"unknown source {name!r}; {suggest(name, SOURCES)}")
    if (name in ("replay", "load")) != (replay is not None):
        raise InputError("--replay RECORDING goes with --source replay or load, and those need it")
    for anchor_id in ids:
        check_anchor_id(anchor_id)
    if len(ids) > MAX_ANCHORS:
        raise InputError(f"one process hosts at most {MAX_ANCHORS} anchors")
    if name == "bluetooth":
        if len(ids) > 1 or sys.platform != "linux":
            raise InputError("--source bluetooth needs Linux, and a process for each adapter: give one --id")
        from crossfix.anchor_node.scanner import run_scanner

        reload_on_hangup(lambda: None, stop)
        run_scanner(ids[0], input, addresses[0], stop, health_file)
        return
    hardware = Hardware(name, broker=source_broker, input_name=input, baud=baud, speed=speed)

    scenes: dict[str, Scene] = {}

    def shared_scene(site: "Site") -> "Scene":
        """One for all of a gateway's anchors, since finding the ways through a large building takes seconds."""
        from crossfix.simulator.scene import Scene

        if (found := scenes.get(site.revision)) is None:
            found = Scene(site, scene, tags, rate_hz, seed)
            scenes.clear()
            scenes[site.revision] = found
        return found

    def prepare(site: "Site", bundle: Path | None) -> "NeuralEngine | None":
        stages = open_distributed(site, bundle)
        for anchor_id in ids:
            if stages and anchor_id in site.anchor_index:
                stages.prepare_anchor(site.anchor_index[anchor_id])
        if name == "simulate":
            shared_scene(site)
        return stages

    def open_source(site: "Site", anchor: int, drops: "Drops") -> "Source":
        if name == "replay" and replay:
            from crossfix.anchor_node.sources.replay import Replay

            return Replay(site, anchor, replay, speed)
        if name in ("simulate", "load"):
            from crossfix.anchor_node.sources.simulated import Simulated
            from crossfix.simulator.load import Load

            world = Load(site, replay, tags, rate_hz, [anchor]) if replay else shared_scene(site)
            return Simulated(world, anchor, scene_start_s, drops)
        return hardware.open(site, anchor, drops)

    with ExitStack() as stack:
        revisions: RevisionSource
        if site_file:
            revisions = watch = SiteWatch(
                site_file, model, lambda site: prepare(site, choose_engine(site, model, engine)[1])
            )
            reload_on_hangup(watch.request, stop)
            site, stages = stack.enter_context(watch).first
            for anchor_id in ids:
                site.index_of(anchor_id)  # With its own file, an id that the site lacks is a slip.
            make_node = partial(AnchorNode, defers=model is None)
        else:
            revisions = receiver = open_receiver(ids[0], addresses[0], site_name, state, prepare)
            reload_on_hangup(lambda: None, stop)
            stack.enter_context(TaskRunner(receiver, addresses[0], stop, logged=True))
            if (first := first_revision(receiver, stop)) is None:
                return
            (site, stages), make_node = first, partial(AnchorNode, offer_id=lambda: receiver.offer_id)
        runners = []
        for anchor_id, address in zip(ids, addresses, strict=True):
            node = stack.enter_context(closing(make_node(site, stages, anchor_id, open_source, truth=truth)))
            runners.append(NodeRunner(node, address, ANCHOR_PACE, health_file))
            runners[-1].connection.on_overflow = node.salvage
        run_nodes(runners, revisions, stop)
