"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from crossfix.shared.errors import InputError

DEFAULT_BROKER = "mqtt://127.0.0.1:1883"

SiteFile = Annotated[Path, Argument(metavar="SITE", help="The site file (TOML).")]
RecordingFile = Annotated[Path, Argument(metavar="RECORDING", help="A recording: Parquet, CSV or JSON Lines.")]
RecordingFiles = Annotated[list[Path], Argument(metavar="RECORDING...", help="Recordings: Parquet, CSV or JSON Lines.")]
Model = Annotated[
    Path | None,
    Option(metavar="BUNDLE", help="builtin, or a bundle from `crossfix train`. By default the site file's model."),
]
EngineName = Annotated[
    str | None, Option(metavar="NAME", help="likelihood, pdda or gaussian, in place of the site file's model.")
]
Broker = Annotated[
    str, Option(metavar="URL", help="mqtt://[USER:PASSWORD@]HOST[:PORT][,FALLBACK[:PORT]...], or mqtts:// for TLS.")
]
Force = Annotated[bool, Option("--force", help="Replace a file even if it was edited, or made in another way.")]
Track = Annotated[bool, Option(help="Follow each tag from fix to fix, as the server does.")]
Seed = Annotated[int, Option(min=0, max=2**63 - 1, help="The same seed gives the same result.")]
Port = Annotated[int, Option(min=0, max=65535, help="The HTTP port.")]
SceneName = Annotated[str, Option(metavar="NAME", help="What to simulate: walk, hospital, or cabin (A320 boarding).")]
Width = Annotated[
    int | None, Option(min=1, max=256, help="resnet: filters in the first block. Default 8; the paper has 64.")
]
Tags = Annotated[int, Option(min=1, max=100_000, help="How many simulated tags walk.")]
RateHz = Annotated[
    float | None, Option(min=0.01, max=1000, help="Packets a second from a tag: 10, or 5 (hospital), 2 (cabin).")
]
Speed = Annotated[float, Option(min=0.001, max=1e6, help="How many times faster than real time a replay runs.")]
OptionalSiteFile = Annotated[Path | None, Argument(metavar="SITE", help="The site file; by default the scene's own.")]

DEMO_FOLDER = Path(__file__).parents[1] / "demo_site"


def scene_site_file(scene: str) -> Path:
    """Return the site file that comes with a scene."""
    return DEMO_FOLDER / (f"{scene}.toml" if scene in ("cabin", "hospital") else "site.toml")


def number_list(usage: str, text: str, *counts: int) -> tuple[float, ...]:
    """Read an option that holds one of `counts` numbers, separated by commas."""
    try:
        values = tuple(map(float, text.split(",")))
    except ValueError:
        values = ()
    if len(values) not in counts or not all(abs(value) <= 1e7 for value in values):
        raise InputError(f"{text!r} does not fit {usage}, in metres with a decimal point")
    return values
