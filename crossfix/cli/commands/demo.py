"""`crossfix demo`."""

from pathlib import Path
from typing import Annotated

import typer

from crossfix.cli.options import EngineName, Model, RateHz, SceneName, Seed, Speed, Tags, scene_site_file
from crossfix.shared.errors import InputError


def command(
    site: Annotated[Path | None, typer.Option(metavar="FILE", help="Your own site file.")] = None,
    model: Model = None,
    engine: EngineName = None,
    replay: Annotated[
        Path | None, typer.Option(metavar="RECORDING", help="Play this in place of simulated tags.")
    ] = None,
    speed: Speed = 1.0,
    scene: SceneName = "walk",
    tags: Tags = 5,
    rate_hz: RateHz = None,
    seed: Seed = 0,
    port: Annotated[
        int | None, typer.Option(min=1, max=65535, help="The HTTP port: 8000, or any if that is taken.")
    ] = None,
    broker_port: Annotated[int, typer.Option(min=0, max=65535, help="The embedded broker's port; 0 for any.")] = 0,
    broker: Annotated[str | None, typer.Option(metavar="URL", help="Use this broker and not an embedded one.")] = None,
) -> None:
    """Run a broker, the anchors and the server on this machine, with simulated tags or a recording."""
    import importlib.util
    import shutil
    import tempfile

    from crossfix.ops.demo import Demo, run_demo
    from crossfix.shared.site import BUILTIN

    for package in ("fastapi", "amqtt"):
        if importlib.util.find_spec(package) is None:
            raise ModuleNotFoundError(name=package)
    if site is None and scene == "walk" and model is None and engine is None:
        model = BUILTIN
    if replay is not None and not replay.is_file():
        raise InputError(f"{replay}: there is no such recording")
    source: dict[str, object] = {"source": "simulate", "scene": scene, "tags": tags, "rate-hz": rate_hz, "seed": seed}
    if replay is not None:
        source = {"replay": replay, "speed": speed}
    with tempfile.TemporaryDirectory(prefix="crossfix-") as folder:
        if site is None:  # The editor must not change the file that comes with Crossfix.
            site = Path(shutil.copyfile(scene_site_file(scene), Path(folder, "site.toml")))
        run_demo(Demo(site, model, engine, source, port, broker_port, broker))
